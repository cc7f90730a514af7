"""The sparse matrix of a resampling. It follows from sizes alone, so the host works it out."""

import numpy as np

from dfpy._devices.interface import Array
from dfpy._shapes.resampling import Resampling


def resampling_taps(resampling: Resampling) -> tuple[Array, Array, Array]:
    """Sorted targets, their sources and their weights. No weight is 0, as 0 * inf is NaN."""
    sources, weights = _neighbours(resampling)
    targets = np.arange(resampling.after)[:, None]
    targets, sources, weights = np.broadcast_arrays(targets, sources.astype(np.int64), weights)
    kept = (weights != 0) & (sources >= 0) & (sources < resampling.before)
    targets, sources, weights = targets[kept], sources[kept], weights[kept]
    if not resampling.is_adjoint:
        return targets, sources, weights
    order = np.argsort(sources, kind="stable")
    return sources[order], targets[order], weights[order]


def compressed_rows(resampling: Resampling) -> tuple[Array, Array, Array]:
    """Where each target's taps start, their sources and their weights."""
    targets, sources, weights = resampling_taps(resampling)
    return np.searchsorted(targets, np.arange(resampling.gives + 1)), sources, weights


def _neighbours(resampling: Resampling) -> tuple[Array, Array]:
    """A row of sources for each target, and their weights."""
    targets, last = np.arange(resampling.after, dtype=float)[:, None], resampling.before - 1
    if resampling.mode == "average":
        kernel, stride, padding = resampling.settings
        starts = targets * stride - padding
        sources = np.maximum(starts, 0) + np.arange(min(kernel, resampling.before))
        return sources, (sources < starts + kernel) / kernel
    source_span, target_span, centre = resampling.settings
    places = np.clip((targets + centre) * source_span / target_span - centre, 0, last)
    below = np.floor(places)
    if resampling.mode == "nearest":
        return below, np.ones(())
    return np.hstack([below, below + 1]), np.hstack([1 - (places - below), places - below])
