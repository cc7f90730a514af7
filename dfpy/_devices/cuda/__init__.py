"""NVIDIA GPUs. CuPy gives arrays, memory, streams and launches, and the kernels are our own."""
