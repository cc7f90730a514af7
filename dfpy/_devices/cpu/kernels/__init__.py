"""The Numba kernels. They are imported only to compile one that is not in the disk cache.

Kernels work on raw pointers, allocate nothing and raise nothing, so their machine code stands
alone. Callers check every size first.
"""
