"""The kernels are written for any vector width. This builds them for processors not at hand."""

import platform

import pytest

from tests.helpers import output_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code"),
]


@pytest.mark.parametrize("vector_bytes", [16, 64])
def test_the_suite_passes_with_other_registers(vector_bytes, tmp_path):
    """SSE2 as it is; and AVX-512's tile sizes, which LLVM splits to fit the real registers."""
    script = f"""
        import sys, pytest
        from dfpy._devices.cpu import host

        if {vector_bytes} == 16:
            baseline = host.host()._replace(name="x86-64", features="")
            host.host = lambda: baseline
        else:
            host.Host.vector_bytes, host.Host.vector_registers = 64, 32
        sys.exit(pytest.main(["-q", "-x", "tests/ops", "tests/nn", "tests/cpu/test_matmul.py"]))
    """
    assert " passed" in output_of(script, DFPY_CACHE_DIR=tmp_path, timeout=1200)
