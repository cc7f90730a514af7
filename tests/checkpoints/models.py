"""Small things to save, and files made without dfpy."""

import json
import zipfile

import numpy as np
import pytest

import dfpy as df
from dfpy import nn
from tests.helpers import tensor

both_suffixes = pytest.mark.parametrize("suffix", [".safetensors", ".npz"])


def holding(**arrays):
    """A module whose F32 parameters have these values."""
    model = nn.Module()
    vars(model).update({name: nn.parameter(tensor(data)) for name, data in arrays.items()})
    return model


def every_kind(scale=1, device="cpu"):
    """State of each element type, with a tied tensor and an empty one."""

    def made(data, dtype):
        return tensor(np.multiply(data, scale), dtype, device)

    model = nn.Module()
    model.mask = nn.buffer(tensor([scale == 1, False, True], df.Bool, device))
    model.half = nn.parameter(made([0.5, -2, 65504], df.F16))
    model.weight = model.tied = nn.parameter(made([[1, 2, 3], [4, 5, 6]], df.F32))
    model.inner = {"double": nn.parameter(made([0.1, 1e300], df.F64))}
    model.count = nn.buffer(made(2**62 + 1, df.I64))
    model.empty = nn.buffer(made(np.zeros((0, 2)), df.F32))
    return model


def bits(saveable):
    return {name: value.numpy().tobytes() for name, value in saveable.state_dict().items()}


def write_safetensors(path, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def npy(shape, data, descr="<f4"):
    sizes = ", ".join(map(str, shape)) + ", " * (len(shape) == 1)
    text = f"{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sizes}), }}\n".encode()
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text + data


def write_zip(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(f"{name}.npy", data)
