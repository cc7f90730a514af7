"""Shape rules in pure Python, shared by the run time and the mypy plugin.

A rule takes shapes and returns the result's shape, or raises `ShapeError`. At run time every size
is an `int`. The plugin passes `Symbolic` sizes too, and reports the same message.
"""
