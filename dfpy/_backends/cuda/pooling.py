"""Pooling and resampling on a GPU."""

import math
from functools import cache
from typing import Any

from dfpy._backends.cuda.device import CudaDevice, kernel_for
from dfpy._backends.cuda.gpu import Gpu
from dfpy._backends.cuda.unfolding import whole_piece
from dfpy._core.device import Array
from dfpy._dtypes import I64, INDEX, StorageType
from dfpy._ops.pooling import MaxPoolIndices, PoolGather
from dfpy._ops.resampling import Resample, compressed_rows
from dfpy._spec.resampling import Resampling


@kernel_for(MaxPoolIndices)
def _max_pool_indices(op: MaxPoolIndices, device: CudaDevice, images: Any) -> Array:
    indices = device.empty(*op.infer(images))
    windows = whole_piece(op.window, images.shape).windows
    arguments = windows, device.contiguous(images), op.sign, indices
    device.launch_each("windows", "max_pool_indices", images.dtype, indices.size, *arguments)
    return indices


@kernel_for(PoolGather)
def _pool_gather(op: PoolGather, device: CudaDevice, x: Any, indices: Any) -> Array:
    areas = [shape[2] * shape[3] for shape in (indices.shape, op.images)]
    result, x, indices = (
        device.empty(*op.infer(x, indices)),
        device.contiguous(x),
        device.contiguous(indices),
    )
    if not op.is_adjoint:
        device.launch_each(
            "windows", "pick_pixels", x.dtype, result.size, *areas, x, indices, result
        )
        return result
    chains = device.full(op.images, -1, INDEX), device.empty(indices.shape, INDEX)
    device.launch_each("windows", "chain_indices", x.dtype, indices.size, *areas, indices, *chains)
    device.launch_each("windows", "place_pixels", x.dtype, result.size, x, *chains, result)
    return result


@kernel_for(Resample)
def _resample(op: Resample, device: CudaDevice, x: Any) -> Array:
    result = device.empty(*op.infer(x))
    sizes = x.shape[op.axis], op.resampling.gives, math.prod(x.shape[op.axis + 1 :])
    arrays = device.contiguous(x), *_taps(device.gpu, op.resampling, x.dtype), result
    device.launch_each("slices", "resample", x.dtype, result.size, *sizes, *arrays)
    return result


@cache  # never dropped, since a captured graph may hold their addresses
def _taps(gpu: Gpu, resampling: Resampling, dtype: StorageType) -> tuple[Array, ...]:
    starts, sources, weights = compressed_rows(resampling)
    tables = (
        gpu.upload(starts, I64._numpy),
        gpu.upload(sources, I64._numpy),
        gpu.upload(weights, dtype),
    )
    gpu.wait()  # only this once, since they may next be used on another stream
    return tables
