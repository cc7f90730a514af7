"""Data-parallel training: start one script several times, with `mpiexec -n 2 python train.py`.

Importing this joins the other ranks. A script that was started alone is rank 0 of 1.
"""

from dfpy.distributed._averaging import average
from dfpy.distributed._broadcasting import broadcast
from dfpy.distributed._ranks import barrier, device, rank, world_size
from dfpy.distributed._sharding import shard

__all__ = ["average", "barrier", "broadcast", "device", "rank", "shard", "world_size"]
