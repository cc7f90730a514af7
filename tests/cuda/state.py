"""What the stand-in's GPUs are doing, and what has been asked of them."""

from collections import Counter

GPUS = 2


class State:
    def __init__(self):
        self.current = 0
        self.streams = [0] * GPUS
        self.entered = [[0] for _ in range(GPUS)]  # CuPy's stacks, which `use` does not change
        self.used = [0] * GPUS
        self.limit = 1 << 32  # on each GPU's bytes
        self.counts = Counter()
        self.captures = {}  # by stream: what has been queued since its capture began

    def captured(self):
        return self.captures.get(self.streams[self.current])

    def queue(self, work):
        work() if self.captured() is None else self.captured().append(work)


state = State()
