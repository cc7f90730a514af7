"""The sizes that the launches of Winograd's method share with its kernels."""

from typing import Final

POINTS: Final = 16  # of a square of outputs after its change of basis, and the pixels that it meets
BAND: Final = 16  # channels that lie side by side in the copy of the images: whole vectors
CHANNELS: Final = 64  # in a block of the weight, each way: whole panels on every processor
