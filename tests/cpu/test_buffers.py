"""Large buffers are reused, never while they can be seen, and never hoarded."""

import numpy as np
import pytest

import dfpy as df
from dfpy._backends import CPU
from dfpy._backends.cpu.runtime import buffers, limits

BYTES = np.dtype(np.uint8)
MIB = 1 << 20


def test_a_block_is_reused_once_every_view_of_it_is_gone():
    allocate = buffers.BufferPool().allocator((MIB,), BYTES)
    array = allocate()
    address = array.ctypes.data
    for take in (lambda a: a[5:][::2], memoryview, np.from_dlpack):
        view = take(array)
        del array
        assert allocate().ctypes.data != address
        del view
        array = allocate()
        assert array.ctypes.data == address


def test_idle_memory_stays_bounded_as_sizes_change():
    pool = buffers.BufferPool()
    for size in range(MIB, 200 * MIB, 3 * MIB):
        pool.allocator((size,), BYTES)()
        assert pool.idle_bytes() <= buffers.SPARE_BYTES + 1.2 * size
    pool.release()
    assert pool.idle_bytes() == 0


def test_empty_cache():
    x = df.Tensor1D.ones(MIB)
    x + 1
    assert CPU.buffers.idle_bytes() >= 4 * MIB
    x.device.empty_cache()
    assert CPU.buffers.idle_bytes() == 0
    assert x.sum().item() == MIB


def test_memory_that_the_system_would_grant_but_does_not_have(monkeypatch):
    monkeypatch.setattr(buffers, "available_memory", lambda: 100 * MIB)
    CPU.empty_cache()
    with pytest.raises(MemoryError, match="400 MiB"):
        df.Tensor1D.zeros(100 * MIB)


@pytest.mark.parametrize(
    "files",
    [
        {
            "/proc/self/cgroup": "0::/job/step",
            "/sys/fs/cgroup/job/step/memory.max": "max",
            "/sys/fs/cgroup/job/memory.max": "5000",
            "/sys/fs/cgroup/job/memory.stat": "anon 1000\nfile 3000",
            "/sys/fs/cgroup/job/cpu.max": "50000 100000",
        },
        {
            "/proc/self/cgroup": "4:memory:/job\n1:cpu,cpuacct:/",
            "/sys/fs/cgroup/memory/job/memory.limit_in_bytes": "5000",
            "/sys/fs/cgroup/memory/job/memory.stat": "total_rss 1000",
            "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_container_limits_memory_and_cores(files, monkeypatch):
    files = {"/proc/meminfo": "MemAvailable: 1000 kB", **files}
    monkeypatch.setattr(limits, "_read", lambda path: files.get(path.as_posix(), ""))
    monkeypatch.delenv("DFPY_NUM_THREADS", raising=False)
    assert (limits.available_memory(), limits.thread_count()) == (4000, 1)
