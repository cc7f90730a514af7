"""The mypy plugin. Enable it with `plugins = ["dfpy.mypy"]`."""

from mypy.plugin import Plugin

from dfpy.mypy._plugin import DfpyPlugin

__all__ = ["plugin"]


def plugin(version: str) -> type[Plugin]:
    return DfpyPlugin
