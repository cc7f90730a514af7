"""Reverse-mode differentiation on untyped values. It knows no particular operation."""
