"""The engine: primitives, their dispatcher, values, state and the tape. It knows no operation."""
