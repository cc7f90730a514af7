"""Which operations move a tape, and which only borrow it."""

from typing import Literal

import numpy as np

import dfpy as df
from dfpy import OwnedTape, Tensor2D, nn

Hidden = Tensor2D[Literal[2], Literal[3], OwnedTape]

encoder = nn.Linear(4, 3)


def hidden() -> Hidden:
    return encoder(Tensor2D.randn(2, 4).trace())


def bug_two_heads() -> None:
    h = hidden()
    policy = nn.Linear(3, 5)(h)
    value = nn.Linear(3, 1)(h)  # error: use-after-move TapeMovedError
    (policy.sum() + value.sum().ref).backward()


def ok_two_heads() -> None:
    h = hidden()
    policy = nn.Linear(3, 5)(h.fork())
    value = nn.Linear(3, 1)(h)
    (policy.sum() + value.sum().ref).backward()


def bug_residual() -> None:
    h = hidden()
    print(h + h.relu().ref)  # error: use-after-move TapeMovedError


def ok_residual() -> None:
    h = hidden()
    print(h.relu() + h.ref)


def bug_gate() -> None:
    h = hidden()
    print(h.tanh() * h.sigmoid().ref)  # error: use-after-move TapeMovedError


def ok_gate() -> None:
    h = hidden()
    print(h.fork().tanh() * h.sigmoid().ref)


def bug_transpose() -> None:
    h = hidden()
    columns = h.T
    print(h @ columns.ref)  # error: use-after-move TapeMovedError


def ok_transpose() -> None:
    h = hidden()
    columns = h.fork().T
    print(h @ columns.ref)


def bug_indexing() -> None:
    h = hidden()
    first = h[0]
    print(first + h[1].ref)  # error: use-after-move TapeMovedError


def ok_indexing() -> None:
    h = hidden()
    first = h.fork()[0]
    print(first + h[1].ref)


def bug_negation() -> None:
    h = hidden()
    flipped = -h
    print(h.maximum(flipped.ref))  # error: use-after-move TapeMovedError


def ok_negation() -> None:
    h = hidden()
    flipped = -h.fork()
    print(h.maximum(flipped.ref))


def bug_builtin_abs() -> None:
    h = hidden()
    penalty = abs(h).sum()
    print(h.mean() + penalty.ref)  # error: use-after-move TapeMovedError


def ok_builtin_abs() -> None:
    h = hidden()
    penalty = abs(h.fork()).sum()
    print(h.mean() + penalty.ref)


def bug_number_on_the_left() -> None:
    h = hidden()
    rest = 1 - h
    print(h * rest.ref)  # error: use-after-move TapeMovedError


def ok_number_on_the_left() -> None:
    h = hidden()
    rest = 1 - h.fork()
    print(h * rest.ref)


def bug_free_function() -> None:
    h = hidden()
    floor = df.maximum(0.0, h)
    print(df.add(h, floor.ref))  # error: use-after-move TapeMovedError


def ok_free_function() -> None:
    h = hidden()
    floor = df.maximum(0.0, h.fork())
    print(df.add(h, floor.ref))


def bug_two_losses() -> None:
    h, target = hidden(), Tensor2D.zeros(2, 3)
    fit = nn.mse(h, target)
    (fit + h.square().mean().ref).backward()  # error: use-after-move TapeMovedError


def ok_two_losses() -> None:
    h, target = hidden(), Tensor2D.zeros(2, 3)
    fit = nn.mse(h.fork(), target)
    (fit + h.square().mean().ref).backward()


def bug_sequential() -> None:
    head = nn.Sequential(nn.ReLU(), nn.Linear(3, 5))
    h = hidden()
    first = head(h)
    print(first + head(h).ref)  # error: use-after-move TapeMovedError


def ok_sequential() -> None:
    head = nn.Sequential(nn.ReLU(), nn.Linear(3, 5))
    h = hidden()
    first = head(h.fork())
    print(first + head(h).ref)


def bug_logging_an_operation() -> None:
    h = hidden()
    print(f"mean {h.mean().item():.3f}")
    h.sum().backward()  # error: use-after-move TapeMovedError


def ok_logging_an_operation() -> None:
    h = hidden()
    print(f"mean {h.detach().mean().item():.3f}")
    h.sum().backward()


def bug_backward_twice() -> None:
    loss = hidden().sum()
    grads = loss.backward()
    print(grads[encoder.weight])
    print(loss.backward()[encoder.bias])  # error: use-after-move TapeMovedError


def ok_backward_twice() -> None:
    loss = hidden().sum()
    grads = loss.backward()
    print(grads[encoder.weight])
    print(grads[encoder.bias])


def bug_backward_on_each_branch() -> None:
    h = hidden()
    fit, penalty = h.fork().sum(), h.square().mean()
    fit.backward()
    penalty.backward()  # error: use-after-move TapeMovedError


def ok_backward_on_each_branch() -> None:
    h = hidden()
    fit, penalty = h.fork().sum(), h.square().mean()
    (fit + penalty.ref).backward()


def bug_fork_after_backward() -> None:
    h = hidden()
    h.sum().backward()
    print(h.fork().relu())  # error: use-after-move TapeMovedError


def ok_fork_after_backward() -> None:
    h = hidden()
    h.sum().backward()
    print(h.detach().relu())


def bug_trace_on_a_spent_tape() -> None:
    loss = hidden().sum()
    loss.backward()
    decay = encoder.weight.trace(on=loss).square().sum()  # error: use-after-move TapeMovedError
    (decay + loss.ref).backward()


def ok_trace_on_a_spent_tape() -> None:
    loss = hidden().sum()
    decay = encoder.weight.trace(on=loss).square().sum()
    (decay + loss.ref).backward()


def bug_put_twice() -> None:
    h, tape = hidden().split_tape()
    left = h.put_tape(tape).relu()
    right = h.put_tape(tape).tanh()  # error: use-after-move TapeMovedError
    print(left + right.ref)


def ok_put_twice() -> None:
    h, tape = hidden().split_tape()
    left = h.put_tape(tape).relu()
    right = h.trace(on=left).tanh()
    print(left + right.ref)


def bug_use_after_split() -> None:
    h = hidden()
    plain, tape = h.split_tape()
    print(h.relu(), plain, tape)  # error: use-after-move TapeMovedError


def ok_use_after_split() -> None:
    h = hidden()
    plain, tape = h.split_tape()
    print(plain.put_tape(tape).relu())


def bug_alias() -> None:
    h = hidden()
    skip = h
    h = h.relu()
    print(skip + h.ref)  # error: use-after-move TapeMovedError


def ok_alias() -> None:
    h = hidden()
    skip = h.fork()
    h = h.relu()
    print(skip + h.ref)


def bug_original_after_alias() -> None:
    h = hidden()
    same = h
    out = same.relu()
    print(h * out.ref)  # error: use-after-move TapeMovedError


def ok_original_after_alias() -> None:
    h = hidden()
    same = h
    out = same.relu()
    print(out * h.ref)


def bug_unpacked_alias() -> None:
    h = hidden()
    query, key = h, h
    print(query.relu() * key.tanh().ref)  # error: use-after-move TapeMovedError


def ok_unpacked_alias() -> None:
    h = hidden()
    query, key = h, h.fork()
    print(query.relu() * key.tanh().ref)


def bug_swap() -> None:
    a, b = hidden(), hidden()
    print(a.relu())
    a, b = b, a
    print(b.tanh())  # error: use-after-move TapeMovedError


def ok_swap() -> None:
    a, b = hidden(), hidden()
    print(a.relu())
    a, b = b, a
    print(a.tanh())


def bug_walrus() -> None:
    out = (h := hidden()).relu()
    print(h + out.ref)  # error: use-after-move TapeMovedError


def ok_walrus() -> None:
    out = (h := hidden()).relu()
    print(out + h.ref)


def bug_augmented_assignment() -> None:
    total = hidden().sum()
    fit = total
    total += 1.0
    fit.backward()  # error: use-after-move TapeMovedError


def ok_augmented_assignment() -> None:
    total = hidden().sum()
    fit = total
    total += 1.0
    print(fit.item(), total.backward())


def bug_constant_subscript() -> None:
    states = [hidden(), hidden()]
    print(states[0].relu())
    print(states[0].tanh())  # error: use-after-move TapeMovedError


def ok_constant_subscript() -> None:
    states = [hidden(), hidden()]
    print(states[0].relu())
    print(states[1].tanh())


def bug_dictionary_entry() -> None:
    losses = {"fit": hidden().sum(), "penalty": hidden().mean()}
    losses["fit"].backward()
    losses["fit"].backward()  # error: use-after-move TapeMovedError


def ok_dictionary_entry() -> None:
    losses = {"fit": hidden().sum(), "penalty": hidden().mean()}
    losses["fit"].backward()
    losses["penalty"].backward()


def bug_through_a_tuple() -> None:
    h = hidden()
    outputs = (h, h.shape)
    print(h.relu())
    print(outputs[0].tanh())  # error: use-after-move TapeMovedError


def ok_through_a_tuple() -> None:
    h = hidden()
    outputs = (h.fork(), h.shape)
    print(h.relu())
    print(outputs[0].tanh())


def ok_reading_after_a_move() -> None:
    h = hidden()
    loss = h.sum()
    print(h, h.shape, h.dtype, h.device, len(h), h.tolist(), h.numpy(), np.asarray(h))
    print(Tensor2D.new(h), df.zeros_like(h), df.ones_like(h), h.argmax(), h.argmin(axis=0))
    print(h.eq(h), h.ne(0), h.lt(h), h.le(1), h.gt(h), h.ge(0), h.detach(), h.ref, h.fork())
    print(encoder.bias.broadcast_like(h), encoder.bias.trace(on=h))
    grads = loss.backward(wrt=h)
    print(h in grads, grads[h], loss.item(), float(loss), f"{loss:.2f}")


def ok_untaped_tensors_never_move() -> None:
    x = Tensor2D.randn(2, 4)
    print(encoder(x), encoder(x), x.T, x[0], -x, x * x)
    x.trace().sum().backward()
    x.trace().mean().backward()


def ok_containers_only_hold() -> None:
    h = hidden()
    kept = [h]
    kept.append(h)
    print((h, h), {"h": h}, kept)
    h.sum().backward()


def ok_refilled_list() -> None:
    states = [hidden()]
    for _ in range(2):
        states[-1] = states[-1].relu()
    for _ in range(2):
        states.append(states[-1].tanh())
    states[-1].sum().backward()


def ok_deleted_and_made_anew() -> None:
    h = hidden()
    print(h.relu())
    del h
    h = hidden()
    print(h.tanh())


def ok_two_tapes() -> None:
    first, second = hidden().sum(), hidden().sum()
    first.backward()
    second.fork().backward()
