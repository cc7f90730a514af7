"""Values that are computed off the tape and then enter it."""

from typing import Any, Literal, TypeVar

import dfpy as df
from dfpy import OwnedTape, Tape, Tensor, Tensor0D, Tensor2D, nn

Hidden = Tensor2D[Literal[2], Literal[3], OwnedTape]

encoder = nn.Linear(4, 3)


def hidden() -> Hidden:
    return encoder(Tensor2D.randn(2, 4).trace())


H = TypeVar("H", bound=Tape)
T = TypeVar("T", bound=Tensor[Any, Tape, Any])
Plain = Tensor2D[Literal[2], Literal[3]]


class Projection(nn.Module):
    def __init__(self) -> None:
        self.inner = nn.Linear(3, 3)

    def __call__(
        self, x: Tensor2D[Literal[2], Literal[3], H]
    ) -> Tensor2D[Literal[2], Literal[3], H]:
        return self.inner(x)


def bug_ref_taken_too_early() -> None:
    h = hidden()
    print(h * h.ref.sigmoid())  # error: lost-gradient LostGradientError


def ok_ref_taken_too_early() -> None:
    h = hidden()
    print(h * h.fork().sigmoid().ref)


def bug_through_variables() -> None:
    h = hidden()
    skip = h.ref
    gate = skip.sigmoid()
    half = gate * 0.5
    print(h * half)  # error: lost-gradient LostGradientError


def ok_through_variables() -> None:
    h = hidden()
    skip = h.fork()
    gate = skip.sigmoid()
    half = gate * 0.5
    print(h * half.ref)


def bug_attention_keys() -> None:
    wq, wk, h = nn.Linear(3, 5), nn.Linear(3, 5), hidden()
    keys = wk(h.ref)
    print(wq(h) @ keys.T)  # error: lost-gradient LostGradientError


def ok_attention_keys() -> None:
    wq, wk, h = nn.Linear(3, 5), nn.Linear(3, 5), hidden()
    keys = wk(h.fork()).ref
    print(wq(h) @ keys.T)


def bug_own_layer() -> None:
    h = hidden()
    keys = Projection()(h.ref)
    print(h + keys)  # error: lost-gradient LostGradientError


def ok_own_layer() -> None:
    h = hidden()
    keys = Projection()(h.fork()).ref
    print(h + keys)


def bug_centring() -> None:
    h = hidden()
    mean = h.ref.mean(axis=0)
    print(h - mean.broadcast_like(h))  # error: lost-gradient LostGradientError


def ok_centring() -> None:
    h = hidden()
    mean = h.fork().mean(axis=0).ref
    print(h - mean.broadcast_like(h))


def bug_ref_on_the_right_of_plain_data() -> None:
    h, mask = hidden(), Tensor2D.ones(2, 3)
    masked = mask * h.ref
    print(h + masked)  # error: lost-gradient LostGradientError


def ok_ref_on_the_right_of_plain_data() -> None:
    h, mask = hidden(), Tensor2D.ones(2, 3)
    masked = (mask.trace(on=h) * h.ref).ref
    print(h + masked)


def bug_weighted_penalty() -> None:
    h = hidden()
    penalty = h.fork().square().mean()
    loss = h.sum() + 0.1 * penalty.ref  # error: lost-gradient LostGradientError
    loss.backward()


def ok_weighted_penalty() -> None:
    h = hidden()
    penalty = h.fork().square().mean()
    loss = h.sum() + (0.1 * penalty).ref
    loss.backward()


def bug_bootstrapped_target() -> None:
    q = hidden()
    target = q.ref * 0.99 + 1.0
    nn.mse(q, target).backward()  # error: lost-gradient LostGradientError


def ok_bootstrapped_target() -> None:
    q = hidden()
    target = q.detach() * 0.99 + 1.0
    nn.mse(q, target).backward()


def bug_augmented_assignment() -> None:
    h = hidden()
    loss = h.sum()
    loss += h.ref.abs().sum()  # error: lost-gradient LostGradientError
    loss.backward()


def ok_augmented_assignment() -> None:
    h = hidden()
    loss = h.sum()
    loss += h.fork().abs().sum().ref
    loss.backward()


def bug_traced_too_late() -> None:
    h = hidden()
    print(h.ref.exp().trace(on=h))  # error: lost-gradient LostGradientError


def ok_traced_too_late() -> None:
    h = hidden()
    print(h.ref.trace(on=h).exp())


def bug_between_split_and_put() -> None:
    plain, tape = hidden().split_tape()
    print(plain.relu().put_tape(tape))  # error: lost-gradient LostGradientError


def ok_between_split_and_put() -> None:
    plain, tape = hidden().split_tape()
    print(plain.put_tape(tape).relu())


def bug_in_one_branch() -> None:
    h = hidden()
    skip = h.ref
    if len(h) > 1:
        skip = skip / 2
    print(h.relu() + skip)  # error: lost-gradient LostGradientError


def ok_in_one_branch() -> None:
    h = hidden()
    skip = h.ref
    if len(h) > 1:
        skip = (h.fork() / 2).ref
    print(h.relu() + skip)


def bug_in_the_next_iteration() -> None:
    h, momentum = hidden(), Tensor2D.zeros(2, 3)
    for _ in range(2):
        h = h + momentum  # error: lost-gradient LostGradientError
        momentum = h.ref * 0.9


def ok_in_the_next_iteration() -> None:
    h, momentum = hidden(), Tensor2D.zeros(2, 3)
    for _ in range(2):
        h = h + momentum
        momentum = (h.fork() * 0.9).ref


def bug_generic_function() -> None:
    def swish(x: T) -> T:
        return x * x.ref.sigmoid()  # error: lost-gradient LostGradientError

    print(swish(hidden()))


def ok_generic_function() -> None:
    def swish(x: T) -> T:
        return x.sigmoid() * x.ref

    print(swish(hidden()))


def bug_gradient_in_a_loss() -> None:
    x = Tensor2D.randn(2, 4)
    slope = encoder(x.trace()).sum().backward()[x]
    penalty = slope.square().sum()
    print(hidden().sum() + penalty)  # error: lost-gradient LostGradientError


def ok_gradient_in_a_loss() -> None:
    x = Tensor2D.randn(2, 4)
    slope = encoder(x.trace()).sum().backward()[x]
    penalty = slope.square().sum().detach()
    print(hidden().sum() + penalty)


def ok_views_pass_gradient() -> None:
    h = hidden()
    out = h.fork() @ h.ref.T
    out = out + h.ref[:, :2].reshape(4).reshape(2, 2).permute(1, 0).to("cpu")
    (h + h.ref[0].broadcast_like(h).astype(df.F64).astype(df.F32)).sum().backward()


def ok_only_logged() -> None:
    h = hidden()
    spread = h.ref.std()
    print(spread.item(), h.ref.abs().max())
    (h / spread.item()).sum().backward()


def ok_detached_afterwards() -> None:
    h = hidden()
    target = h.ref.tanh()
    target = target.detach()
    nn.mse(h, target).backward()


def ok_start_of_a_new_tape() -> None:
    features = hidden().ref.relu()
    (features.trace().tanh() + features).sum().backward()


def ok_constant_results() -> None:
    h = hidden()
    size = h.ref.abs()
    out = h.where(size.gt(0.5), df.zeros_like(size)) * size.astype(df.I64).astype(df.F32)
    print(out.lt(size), encoder.bias.trace(on=out).broadcast_like(size))
    nn.cross_entropy(out, size.argmax(axis=1)).backward()


def as_target(x: Plain) -> Plain:
    return x.detach()


def distance(h: Hidden, target: Plain) -> Tensor0D[OwnedTape]:
    return nn.mse(h, target.detach())


def ok_a_helper_detaches() -> None:
    h = hidden()
    distance(h * as_target(h.ref.exp()), h.ref.tanh()).backward()


class Probe(nn.Module):
    def __init__(self) -> None:
        self.inner = nn.Linear(3, 3)

    def __call__(self, features: Plain) -> Hidden:
        return self.inner(features.trace())


def ok_a_layer_starts_its_own_tape() -> None:
    Probe()(hidden().ref.relu()).sum().backward()


def ok_adversarial_input() -> None:
    x = Tensor2D.randn(2, 4)
    nudged = x + 0.1 * encoder(x.trace()).sum().backward()[x]
    encoder(nudged.trace()).sum().backward()


def ok_the_largest_taken_off_the_tape() -> None:
    t = df.Tensor1D.ones(3).trace() * 2
    values, _ = t.fork().topk(3)
    print(t * values.ref)


def bug_the_largest_taken_off_the_tape() -> None:
    t = df.Tensor1D.ones(3).trace() * 2
    values, _ = t.ref.topk(3)
    print(t * values)  # error: lost-gradient LostGradientError
