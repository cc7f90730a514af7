"""What the run time and the mypy plugin share, in pure Python: types, sizes and each op's rules.

A shape rule takes shapes and returns the result's shape, or raises `ShapeError`. At run time every
size is an `int`. The plugin passes `Symbolic` sizes too, and reports the same message.
"""
