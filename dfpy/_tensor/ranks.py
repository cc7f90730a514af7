"""The tensor class of each rank, and their constructors. Their signatures are in `ranks.pyi`."""

from collections.abc import Sequence
from typing import Any, ClassVar, Generic

from dfpy._backends import resolve
from dfpy._core.device import Device, Shape
from dfpy._core.primitive import Layout, Primitive, as_constant
from dfpy._core.value import Number, Value, leaf
from dfpy._dtypes import F32, F64, FLOATS, INDEX, DType, to_numpy
from dfpy._errors import ShapeError
from dfpy._ops.pointwise import ADD, MUL
from dfpy._ops.random import Distribution
from dfpy._ops.views import astype, full
from dfpy._spec import errors, rules
from dfpy._spec.axes import check_sizes, read_sizes
from dfpy._spec.settings import random_range
from dfpy._tensor.conversion import read_from_gpu, read_numbers
from dfpy._tensor.core import CLASS_OF_RANK, as_element, fresh, wrap
from dfpy._tensor.random import draw_key, drawn
from dfpy._tensor.tensor import Tensor
from dfpy._tensor.types import A, B, C, D, E, F, G, H, S, Scalar, Seed


class _Ranked(Tensor[S, H, E]):
    __slots__ = ()
    _rank: ClassVar[int]

    @classmethod
    def new(
        cls,
        data: object,
        /,
        *,
        shape: Sequence[int] | None = None,
        dtype: type[DType] = F32,
        device: str | Device = "cpu",
    ) -> Any:
        """Copy nested sequences or any array, converting to `dtype`.

        mypy reads the shape of a literal. Other data have `Dyn` sizes unless `shape` declares
        them, which is checked at run time.
        """
        name = cls.__name__ + ".new"
        storage, backend = to_numpy(name, dtype), resolve(name, device)
        adopted = read_from_gpu(name, data, storage, backend)
        array = read_numbers(name, data, storage) if adopted is None else adopted
        rules.check_data_rank(name, array.shape, cls._rank)
        if shape is not None:
            if not isinstance(shape, tuple | list):
                raise ShapeError(f"{name}: shape={shape!r} is no tuple. Write shape=({shape!r},).")
            rules.retyped(name, array.shape, read_sizes(name, shape))
        return wrap(leaf(backend.from_host(array, storage) if adopted is None else array, backend))

    @classmethod
    def zeros(cls, *sizes: int, dtype: type[DType] = F32, device: str | Device = "cpu") -> Any:
        """A tensor of zeros, given one size for each axis."""
        return cls._filled("zeros", sizes, 0, dtype, device)

    @classmethod
    def ones(cls, *sizes: int, dtype: type[DType] = F32, device: str | Device = "cpu") -> Any:
        """A tensor of ones, given one size for each axis."""
        return cls._filled("ones", sizes, 1, dtype, device)

    @classmethod
    def full(
        cls, *sizes: int, value: Scalar, dtype: type[DType] = F32, device: str | Device = "cpu"
    ) -> Any:
        """A tensor with `value` in every element."""
        return cls._filled("full", sizes, value, dtype, device)

    @classmethod
    def randn(
        cls,
        *sizes: int,
        rng: Seed | None = None,
        dtype: type[DType] = F32,
        device: str | Device = "cpu",
    ) -> Any:
        """Standard normal random numbers. `rng` is a seed or a NumPy `Generator`."""
        return cls._drawn("randn", "normal", sizes, rng, dtype, device)

    @classmethod
    def rand(
        cls,
        *sizes: int,
        rng: Seed | None = None,
        dtype: type[DType] = F32,
        device: str | Device = "cpu",
    ) -> Any:
        """Random numbers, uniform on [0, 1). `rng` is a seed or a NumPy `Generator`."""
        return cls._drawn("rand", "uniform", sizes, rng, dtype, device)

    @classmethod
    def randint(
        cls,
        *sizes: int,
        low: int = 0,
        high: int,
        rng: Seed | None = None,
        device: str | Device = "cpu",
    ) -> Any:
        """Random `I64` integers, uniform from `low` up to but not including `high`.

        `high - low` is at most 2**32. `rng` is a seed or a NumPy `Generator`.
        """
        start, count = random_range(f"{cls.__name__}.randint", low, high)
        uniform = cls._drawn("randint", "uniform", sizes, rng, F64, device)._value
        backend = uniform.device
        # Even the largest draw, 1 - 2^-53, gives a product that rounds to less than `count`.
        scaled = as_constant(MUL, uniform, Number(float(count), backend))
        return fresh(as_constant(ADD, astype(as_constant, scaled, INDEX), Number(start, backend)))

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (self._copyable(),)

    @classmethod
    def _filled(
        cls, method: str, sizes: Shape, value: Scalar, dtype: type[DType], device: str | Device
    ) -> Any:
        name = f"{cls.__name__}.{method}"
        storage, backend = to_numpy(name, dtype), resolve(name, device)
        number = as_element(name, value, storage)
        return fresh(full(backend, cls._shape(name, sizes), number, storage))

    @classmethod
    def _drawn(
        cls,
        method: str,
        distribution: Distribution,
        sizes: Shape,
        rng: Seed | None,
        dtype: type[DType],
        device: str | Device,
    ) -> Any:
        name = f"{cls.__name__}.{method}"
        storage, backend = to_numpy(name, dtype), resolve(name, device)
        if storage not in FLOATS:
            raise errors.needs_floats(name, dtype.__name__)
        shape, key = cls._shape(name, sizes), draw_key(name, rng, backend)
        return drawn(distribution, Layout(shape, storage), key)

    @classmethod
    def _shape(cls, operation: str, sizes: Shape) -> Shape:
        shape = read_sizes(operation, sizes)
        rules.check_data_rank(operation, shape, cls._rank)
        check_sizes(operation, shape)
        return shape


def _restore(value: Value) -> Any:
    """Here, so that unpickling in a new process imports the classes."""
    return wrap(value)


class Tensor0D(_Ranked[tuple[()], H, E], Generic[H, E]):
    """A scalar: `Tensor0D[tape, dtype]`."""

    __slots__ = ()
    _rank = 0

    def _combine(self, op: Primitive, other: object, *, reflected: bool = False) -> Any:
        """Untaped, it stands for a number on the left too."""
        if self._tape is None and isinstance(other, Tensor) and other._value.data.ndim:
            return other._combine(op, self, reflected=not reflected)
        return super()._combine(op, other, reflected=reflected)


class Tensor1D(_Ranked[tuple[A], H, E], Generic[A, H, E]):
    """A vector: `Tensor1D[size, tape, dtype]`."""

    __slots__ = ()
    _rank = 1


class Tensor2D(_Ranked[tuple[A, B], H, E], Generic[A, B, H, E]):
    """A matrix: `Tensor2D[rows, columns, tape, dtype]`."""

    __slots__ = ()
    _rank = 2


class Tensor3D(_Ranked[tuple[A, B, C], H, E], Generic[A, B, C, H, E]):
    """A tensor with three axes: `Tensor3D[a, b, c, tape, dtype]`."""

    __slots__ = ()
    _rank = 3


class Tensor4D(_Ranked[tuple[A, B, C, D], H, E], Generic[A, B, C, D, H, E]):
    """A tensor with four axes: `Tensor4D[a, b, c, d, tape, dtype]`."""

    __slots__ = ()
    _rank = 4


class Tensor5D(_Ranked[tuple[A, B, C, D, F], H, E], Generic[A, B, C, D, F, H, E]):
    """A tensor with five axes: `Tensor5D[a, b, c, d, e, tape, dtype]`."""

    __slots__ = ()
    _rank = 5


class Tensor6D(_Ranked[tuple[A, B, C, D, F, G], H, E], Generic[A, B, C, D, F, G, H, E]):
    """A tensor with six axes: `Tensor6D[a, b, c, d, e, f, tape, dtype]`."""

    __slots__ = ()
    _rank = 6


CLASS_OF_RANK.update({each._rank: each for each in _Ranked.__subclasses__()})
