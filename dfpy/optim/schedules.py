"""Learning rates as functions of the step: the number of updates made so far, from 0."""

from dfpy.optim._schedules import constant, cosine, exponential, join, linear, step, warmup

__all__ = ["constant", "cosine", "exponential", "join", "linear", "step", "warmup"]
