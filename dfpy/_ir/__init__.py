"""The graph of primitives that `jit` and export trace, and the passes over it."""
