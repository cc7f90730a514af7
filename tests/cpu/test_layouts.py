"""The kernels read Python's objects directly, so a layout that differs must be an error."""

import pytest

import dfpy as df
from dfpy._backends.cpu.compiler import linker
from dfpy._backends.cpu.runtime import layouts, native


@pytest.mark.parametrize("position", ["TYPE", "BODY", "FIRST_ITEM"])
def test_another_layout_is_refused_before_any_kernel_runs(position, monkeypatch):
    monkeypatch.setattr(layouts, position, getattr(layouts, position) - 1)
    with pytest.raises(df.DeviceError, match="cannot read the objects of this Python"):
        native.ThreadPool()


def test_kernels_cached_for_one_layout_do_not_serve_another(monkeypatch):
    fingerprint = linker._fingerprint.__wrapped__
    before = fingerprint(linker.KERNEL_SOURCES)
    monkeypatch.setattr(layouts, "FIRST_ITEM", layouts.FIRST_ITEM + 1)
    assert fingerprint(linker.KERNEL_SOURCES) != before
