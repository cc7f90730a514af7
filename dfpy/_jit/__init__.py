"""`df.jit`: traces a function into a graph of device primitives, improves it, and replays it."""
