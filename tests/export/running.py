"""Exports a model, checks the file, and runs it in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

import dfpy as df
from tests.helpers import tensor

OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
OPTIONS.log_severity_level = 4


class Exported:
    def __init__(self, model, example, path, **options):
        df.export.to_onnx(model, example, path, **options)
        onnx.checker.check_model(path, full_check=True)
        self.model, self.proto = model, onnx.load(path, load_external_data=False)
        self.session = onnxruntime.InferenceSession(path, OPTIONS, ["CPUExecutionProvider"])

    @property
    def operators(self):
        return [node.op_type for node in self.proto.graph.node]

    @property
    def initializers(self):
        return [each.name for each in self.proto.graph.initializer]

    def __call__(self, *inputs):
        names = [each.name for each in self.session.get_inputs()]
        return self.session.run(None, {n: x.numpy().copy() for n, x in zip(names, inputs)})

    def check(self, *inputs, error=1e-4, relative=0):
        expected = self.model(*inputs)
        expected = expected if isinstance(expected, tuple | list) else [expected]
        for actual, wanted in zip(self(*inputs), expected, strict=True):
            assert (actual.shape, actual.dtype) == (wanted.shape, wanted.numpy().dtype)
            as_floats = actual.astype(float), wanted.numpy().astype(float)
            np.testing.assert_allclose(*as_floats, rtol=relative, atol=error)


def normal(rng, *shape, dtype=df.F32):
    return tensor(rng.standard_normal(shape), dtype)
