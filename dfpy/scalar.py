"""Functions for the expressions that `unary_map` and `binary_map` take."""
