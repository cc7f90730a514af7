"""The Python state that a jitted function reads and writes, other than its tensor arguments.

A trace runs Python once, so it holds only while what that Python read stays the same. `bytecode`
finds the names, attributes and items that code uses. `survey` follows them from the function to
the places that they stand for. `guard` checks those places at each call, and `effects` finds what
the function did to them. Whatever cannot be guarded or repeated makes the call run eagerly.
"""
