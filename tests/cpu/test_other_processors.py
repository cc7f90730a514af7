"""The kernels are written for any vector width. This builds them for processors not at hand."""

import platform

import pytest

from dfpy._backends.cpu.compiler.host import host
from tests.helpers import output_of

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 code"),
]


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_the_suite_passes_with_other_registers(vector_bytes, tmp_path):
    """SSE2 and AVX2 as they are; and AVX-512's tiles, which LLVM splits to fit the registers."""
    if vector_bytes == host().vector_bytes or (vector_bytes == 32 and not host().has("avx2")):
        pytest.skip("the other tests cover this processor, or it cannot run the code")
    features = {16: "", 32: "+avx,+avx2,+f16c,+fma"}.get(vector_bytes)
    tests = ["tests/ops", "tests/nn", "tests/cpu/test_matmul.py", "tests/cpu/test_windows.py"]
    script = f"""
        import sys, pytest
        from dfpy._backends.cpu.compiler import host

        if {vector_bytes} == 64:
            host.Host.vector_bytes, host.Host.vector_registers = 64, 32
        else:
            older = host.host()._replace(name="x86-64", features={features!r})
            host.host = lambda: older
        sys.exit(pytest.main(["-q", "-x", *{tests}]))
    """
    assert " passed" in output_of(script, DFPY_CACHE_DIR=tmp_path, timeout=1200)
