"""Speed and memory beside PyTorch and JAX. Run `python -m tests.benchmarks`."""
