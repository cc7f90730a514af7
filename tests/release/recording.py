"""Writes the fixtures into the current folder, with whichever dfpy is imported."""

import pickle
from pathlib import Path

import numpy as np

import dfpy as df
from tests.release import subjects

run = subjects.Run(seed=0)
run.train(3)
for suffix in ("safetensors", "npz"):
    df.save(f"run.{suffix}", **vars(run), step=3, best=0.25)
expected = {f"saved {name}": value for name, value in run.state().items()}
df.load("run.npz", **vars(run))  # so that the epoch is finished, as in a new process
run.train(4)
expected |= {f"resumed {name}": value for name, value in run.state().items()}

layers, tensors, optimizers = subjects.layers(), subjects.tensors(), subjects.optimizers()
pickled = {"layers": layers, "tensors": tensors, "optimizers": optimizers}
Path("objects.pickle").write_bytes(pickle.dumps(pickled))
expected |= {f"layers {name}": subjects.output_of(*each) for name, each in layers.items()}
expected |= {f"tensors {name}": each.numpy() for name, each in tensors.items()}
expected |= {f"optimizers {name}": subjects.step(*each) for name, each in optimizers.items()}
expected |= {f"draws {name}": each for name, each in subjects.draws().items()}
np.savez_compressed("expected.npz", **expected)
