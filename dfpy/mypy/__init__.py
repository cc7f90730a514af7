"""The mypy plugin. Enable it with `plugins = ["dfpy.mypy"]`."""

from mypy.errors import CompileError as _CompileError
from mypy.plugin import Plugin as _Plugin

# Importing the codes registers them, which must come before mypy reads its options.
from dfpy.mypy import _codes as _codes

__all__ = ["plugin"]


def plugin(version: str) -> type[_Plugin]:
    """The entry point that mypy calls, with its own version."""
    # Imported here, so that a mypy whose internals differ gets a message and not a traceback.
    try:
        from dfpy.mypy._internals import require_known_mypy
        from dfpy.mypy._plugin import DfpyPlugin

        require_known_mypy()
    except ImportError as error:
        message = (
            f"error: the plugin dfpy.mypy does not fit mypy {version}: {error}. "
            "Install mypy 2.5, or a dfpy that supports this mypy."
        )
        raise _CompileError([message]) from error
    return DfpyPlugin
