"""Writes models in other formats. `to_onnx` needs the `onnx` extra."""

from dfpy.export._onnx import to_onnx

__all__ = ["to_onnx"]
