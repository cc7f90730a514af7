"""The conventions that Python and the native code share.

A kernel is a C function `(slots, task, tasks, scratch)` that does share `task` of `tasks`. `slots`
holds its arguments in 64-bit words: one for a number, and four for an array (data, rank, shape and
strides in bytes). `scratch` is memory of the running thread's own.
"""

from collections.abc import Iterator
from typing import Final, NamedTuple

SCRATCH_BYTES: Final = 1 << 21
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
LAUNCHERS_CORE: Final = 36
UPCOMING: Final = 37  # the address of a matrix that a thin product will soon stream
UPCOMING_BYTES: Final = 38
FINISHED: Final = 48
WORKERS: Final = 64

# Each worker's record, from WORKERS on.
WORKER_WORDS: Final = 16
POOL: Final = 0
LOCK: Final = 1
ASLEEP: Final = 2
SCRATCH: Final = 3

# A thin product reads so many parts of its matrix together: one cannot keep the memory busy.
STREAMS: Final = 4

# An engine: the routines of a product, and what a kernel must know of them.
MULTIPLY: Final = 0
ALONG: Final = 1
ACROSS: Final = 2
TRANSPOSE: Final = 3
PAIRS: Final = 4  # 1 if a word is two bfloat16, and otherwise 0
CONVERTS: Final = 5  # whether an operand's words differ from its elements
ITEM_SIZE: Final = 6  # of those elements
BLOCK_BYTES: Final = 7  # of panels that stay in the cache
ENGINE_WORDS: Final = 8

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

# Where `norm.channels` gets its statistics.
MEASURED: Final = 0
BY_INVERSE: Final = 1
BY_VARIANCE: Final = 2

# What `norm.softmax` computes.
PROBABILITIES: Final = 0
LOG_PROBABILITIES: Final = 1
LOSSES: Final = 2
LOSS_GRADIENT: Final = 3

# The geometry of a convolution's windows. A block of outputs is `IMAGES_AT_ONCE` whole images, or
# one of an image's `PARTS`, and has up to `COLUMNS` pixels.
IMAGES, IMAGE_STEP, PLANE_STEP, PIXELS, TAPS, IS_POINTWISE = range(6)
IMAGES_AT_ONCE, PARTS, COLUMNS, BLOCKS = range(6, 10)
DOWN_AXIS, ACROSS_AXIS = 10, 16
SIZE, KERNEL_SIZE, STRIDE, DILATION, BEFORE, WINDOWS = range(6)  # of each axis
MOST_COLUMNS: Final = 1024

POINTS: Final = 16  # of a square of outputs after its change of basis, and the pixels that it meets
SLAB: Final = 16  # channels that lie side by side in the copy of the images: whole vectors
CHANNELS: Final = 64  # in a block of the weight, each way: whole panels on every processor


class Walk(NamedTuple):
    """Along an axis of a stencil, result `r` meets tap `t` at an input, if this is a whole number:

    (r * stride + t * dilation + start) / period
    """

    taps: int
    stride: int
    dilation: int
    start: int
    period: int

    def meetings(self, results: int) -> Iterator[tuple[int, int, int]]:
        """Each result, tap and input."""
        for result in range(results):
            for tap in range(self.taps):
                place, rest = divmod(
                    result * self.stride + tap * self.dilation + self.start, self.period
                )
                if not rest:
                    yield result, tap, place
