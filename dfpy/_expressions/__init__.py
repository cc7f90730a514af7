"""Scalar expressions and their derivatives, from which every device makes its pointwise kernels."""
