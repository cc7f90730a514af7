"""Replay on the CPU: each step becomes the kernel launches that it would make eagerly."""
