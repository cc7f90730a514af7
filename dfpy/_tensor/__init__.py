"""The typed face of values: the tensor classes, `Gradients` and the free functions.

`Tensor` is put together from one class of methods for each job. They check arguments and move the
tape, and leave the mathematics to `_ops`.
"""
