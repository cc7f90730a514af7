"""The conventions that Python and the native code share.

A kernel is a C function `(slots, task, tasks, scratch)` that does share `task` of `tasks`. `slots`
holds its arguments in 64-bit words: one for a number, and four for an array (data, rank, shape and
strides in bytes). `scratch` is memory of the running thread's own.
"""

from typing import Final

SCRATCH_BYTES: Final = 1 << 20
MAX_SLOTS: Final = 256
ARRAY_SLOTS: Final = 4
BRIEF: Final = 0  # as the number of tasks: one task, too short to be worth releasing the GIL

# The thread pool's state, as positions in an array of words. Words that different threads write
# are on different cache lines.
WORKER_COUNT: Final = 0
OWN_SCRATCH: Final = 1
ARRAY_TYPE: Final = 2
FLOAT_TYPE: Final = 3
NONE: Final = 4
BUSY: Final = 16
UNCLAIMED: Final = 32  # a range of tasks: its start in the low half, its end in the high half
KERNEL: Final = 33
SLOTS: Final = 34
TASKS: Final = 35
FINISHED: Final = 48
WORKERS: Final = 64

# Each worker's record, from WORKERS on.
WORKER_WORDS: Final = 16
POOL: Final = 0
LOCK: Final = 1
ASLEEP: Final = 2
SCRATCH: Final = 3

# What `reduce.groups` computes.
SUM: Final = 0
MAX: Final = 1
MIN: Final = 2

# What `reduce.centred_sums` computes.
SQUARES: Final = 0
PRODUCTS: Final = 1
FIRST_MATCH: Final = 2

# What `random.philox` computes.
UNIFORM: Final = 0
NORMAL: Final = 1
DROPOUT: Final = 2

# What `norm.softmax` computes.
PROBABILITIES: Final = 0
LOG_PROBABILITIES: Final = 1
LOSSES: Final = 2
LOSS_GRADIENT: Final = 3


POINTS: Final = 16  # of a square of outputs after its change of basis, and the pixels that it meets
SLAB: Final = 16  # channels that lie side by side in the copy of the images: whole vectors
CHANNELS: Final = 64  # in a block of the weight, each way: whole panels on every processor
