"""Makes machine code: from expressions by LLVM vector loops, and from Python by Numba."""
