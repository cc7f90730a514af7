"""Renders expressions as LLVM vector code, the innermost loops of the pointwise kernels."""
