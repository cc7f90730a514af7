"""Starting, lending, splitting and spending the tape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self, cast, overload

from dfpy._core.dispatch import alias
from dfpy._core.tape import GradientTape
from dfpy._errors import TapeMovedError
from dfpy._sites import users_position
from dfpy._spec import errors, rules
from dfpy._tensor.backward import Targets, differentiate
from dfpy._tensor.core import Core, fresh, spent_tape, tensor_argument, wrap
from dfpy._tensor.gradients import Gradients
from dfpy._tensor.types import H2, E, H, NoneTape, OwnedTape, S

if TYPE_CHECKING:
    from dfpy._tensor.tensor import Tensor


class Taping(Core[S, H, E]):
    __slots__ = ()

    @overload
    def trace(self) -> Tensor[S, OwnedTape, E]: ...
    @overload
    def trace(self, *, on: Tensor[Any, H2, Any]) -> Tensor[S, H2, E]: ...
    def trace(self, *, on: Tensor[Any, Any, Any] | None = None) -> Tensor[S, Any, E]:
        """The same tensor, owning a new tape; or, with `on=t`, a side branch on `t`'s tape.

        A new tape stops gradient to whatever made this tensor. If `t` is untaped, so is the result.
        """
        if on is None and self._tape is None:
            return wrap(self._value, GradientTape(self._value.node))
        self._check_untaped("trace")
        lender = tensor_argument("trace", on)
        lender._check_not_spent("trace")
        return self._join("trace", lender._tape)

    @property
    def ref(self) -> Tensor[S, NoneTape, E]:
        """The same tensor without the tape, for use as a right operand: `t * t.ref`.

        Gradient still flows to it. Take it last, as you pass it: what is computed from a `.ref`
        is not recorded.
        """
        return wrap(self._value)

    def detach(self) -> Tensor[S, NoneTape, E]:
        """The same numbers as a constant, which stops gradient."""
        return fresh(alias(self._value, None))

    def fork(self) -> Self:
        """Start a side branch on this tensor's tape, without moving it: `k = wk(t.fork()).ref`."""
        self._check_not_spent("fork")
        return cast("Self", wrap(self._value, self._tape))

    def split_tape(self) -> tuple[Tensor[S, NoneTape, E], H]:
        """Take the tape off, to be put on a tensor once with `put_tape`."""
        self._own("split_tape")
        tape: Any = NoneTape()
        if self._tape is not None:
            tape = OwnedTape()
            tape._held, self._moved_by = self._tape, ("split_tape", users_position())
        return wrap(self._value), tape

    def put_tape(self, tape: H2, /) -> Tensor[S, H2, E]:
        """The same tensor, owning a tape that `split_tape` took off."""
        self._check_untaped("put_tape")
        if isinstance(tape, NoneTape):
            return wrap(self._value)
        if not isinstance(tape, OwnedTape) or not hasattr(tape, "_held"):
            raise errors.not_a_tape(type(tape).__name__)
        if tape._held is None:
            raise TapeMovedError(
                "put_tape: this tape has already been put on a tensor. "
                "For a second branch, use .trace(on=t) with that tensor."
            )
        if tape._held.spent:
            raise spent_tape("put_tape")
        tensor = self._join("put_tape", tape._held)
        tape._held = None
        return tensor

    def backward(self, *, wrt: Targets | None = None) -> Gradients:
        """Spend the tape, for every branch, and return the gradients of this scalar.

        Every leaf gets one, unless `wrt` names a module, a tensor or a sequence of them. Then only
        those do, the work for the rest is skipped, and recorded values can be named too.
        """
        self._own("backward")
        if self._value.data.shape:
            rules.check_scalar("backward", self._value.data.shape)
        if self._tape is None:
            raise errors.no_tape()
        return differentiate(self._floats("backward"), self._tape, wrt)

    def _check_untaped(self, operation: str) -> None:
        if self._tape is not None:
            raise errors.already_taped(operation)

    def _join(self, operation: str, tape: GradientTape | None) -> Tensor[S, Any, E]:
        if tape is not None:
            tape.admit(operation, self._value.node)
        return wrap(self._value, tape)
