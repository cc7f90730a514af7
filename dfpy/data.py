"""Batches from arrays."""
