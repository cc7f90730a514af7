"""Methods that draw random numbers."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

from dfpy._core.value import Value
from dfpy._dtypes import I64
from dfpy._ops.categorical import sample_categorical
from dfpy._ops.gamma_samples import sample_gamma
from dfpy._ops.random import Dropout
from dfpy._spec.settings import SHARE, SOME_SHARE, read_count, read_setting
from dfpy._tensor.broadcasting import Stretching
from dfpy._tensor.core import Core
from dfpy._tensor.random import draw_key, generator
from dfpy._tensor.types import E, H, NoneTape, S, Seed

if TYPE_CHECKING:
    from dfpy._tensor.tensor import Tensor


class Sampling(Core[S, H, E]):
    __slots__ = ()

    def dropout(
        self, p: float = 0.5, *, rng: Seed | None = None, training: bool | None = None
    ) -> Self:
        """Make each element 0 with probability `p`, and divide the others by 1 - p.

        Unless `training` says otherwise, it drops only on a tape begun by `trace()`, and
        elsewhere passes its input through.
        """
        emit, x = self._own("dropout"), self._floats("dropout")
        probability = read_setting("dropout", "p", p, SHARE)
        generator("dropout", rng)  # a bad seed is an error in evaluation too
        if probability and (self._is_training if training is None else training):
            x = emit(Dropout(probability), x, draw_key("dropout", rng, x.device))
        return cast("Self", self._pass_on("dropout", x))

    def sample_gamma(
        self, scale: Tensor[S, NoneTape, E] | Stretching[E] = 1, *, rng: Seed | None = None
    ) -> Self:
        """Gamma samples with these concentrations, differentiable in them and in `scale`.

        A concentration that is not positive and finite, or a negative scale, gives NaN.
        """
        name = "sample_gamma"
        emit, x, scales = self._own(name), self._floats(name), self._alike(name, scale)
        key = draw_key(name, rng, x.device)
        return cast("Self", self._pass_on(name, sample_gamma(emit, x, scales, key)))

    def sample_categorical(
        self,
        axis: int = -1,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        rng: Seed | None = None,
    ) -> Tensor[Any, NoneTape, I64]:
        """A class for each row, drawn by the softmax of logits / temperature. Only borrows.

        It keeps the `top_k` likeliest classes, and then the fewest of those whose share reaches
        `top_p`, each with any that tie. A `temperature` of 0 takes the likeliest, and leaves the
        generator alone. A logit of -inf is never drawn. A row that has no other, or holds NaN, is
        an error.
        """
        name = "sample_categorical"
        settings = (
            read_setting(name, "temperature", temperature),
            None if top_k is None else read_count(name, "top_k", top_k),
            read_setting(name, "top_p", top_p, SOME_SHARE),
        )

        generator(name, rng)  # a bad seed is an error even where nothing is drawn

        def draw(_: object, x: Value, at: int) -> Value:
            return sample_categorical(x, at, partial(draw_key, name, rng, x.device), *settings)

        return self._run(name, draw, axis)
