"""The primitives, each with all its rules, and the functions that are composed of them."""
