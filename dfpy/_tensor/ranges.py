"""Evenly spaced numbers."""


def arange() -> None: ...
