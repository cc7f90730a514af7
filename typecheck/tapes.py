"""Which operand owns the tape, and what `backward` needs."""

from typing import Literal, NewType

import dfpy as df
from dfpy import Tensor0D, Tensor1D, Tensor2D, nn, optim

Batch = NewType("Batch", int)


def batch() -> tuple[Tensor2D[Batch, Literal[8]], Tensor2D[Batch, Literal[2]]]:
    return Tensor2D.randn(Batch(5), 8), Tensor2D.randn(Batch(5), 2)


def step(opt: optim.SGD, loss: Tensor0D[df.OwnedTape]) -> None:
    opt.update(loss.backward())


def ok_trace_forgotten() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    nn.mse(model(x.trace()), y).backward()


def bug_trace_forgotten() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    nn.mse(model(x), y).backward()  # error: tape OperandError


def ok_untaped_loss_passed_on() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    step(optim.SGD(model), nn.mse(model(x.trace()), y))


def bug_untaped_loss_passed_on() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    step(optim.SGD(model), nn.mse(model(x), y))  # error: arg-type OperandError


def ok_backward_on_losses_per_sample() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    losses = (model(x.trace()) - y).square().sum(axis=1)
    losses.mean().backward()


def bug_backward_on_losses_per_sample() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    losses = (model(x.trace()) - y).square().sum(axis=1)
    losses.backward()  # error: shape ShapeError


def ok_backward_with_kept_axes() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    errors = (model(x.trace()) - y).abs()
    errors.mean().backward()


def bug_backward_with_kept_axes() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    errors = (model(x.trace()) - y).abs()
    errors.mean(keepdims=True).backward()  # error: shape ShapeError


def ok_backward_after_detach() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    loss = nn.mse(model(x.trace()), y)
    print(loss.detach(), loss.backward())


def bug_backward_after_detach() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    loss = nn.mse(model(x.trace()), y)
    print(loss.detach().backward())  # error: tape OperandError


def ok_target_first() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    nn.mse(model(x.trace()), y).backward()


def bug_target_first() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    nn.mse(y, model(x.trace())).backward()  # error: tape OperandError


def ok_prediction_subtracted_from_the_target() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    prediction = model(x.trace())
    errors = y.trace(on=prediction) - prediction.ref
    errors.square().mean().backward()


def bug_prediction_subtracted_from_the_target() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    prediction = model(x.trace())
    y - prediction  # error: tape OperandError


def ok_skip_connection_with_two_tapes() -> None:
    x, layer = batch()[0].trace(), nn.Linear(8, 8)
    y = layer(x.fork()) + x.ref
    y.sum().backward()


def bug_skip_connection_with_two_tapes() -> None:
    x, layer = batch()[0].trace(), nn.Linear(8, 8)
    layer(x.fork()) + x  # error: tape OperandError


def ok_weight_on_the_left() -> None:
    w, x = nn.parameter(Tensor2D.randn(2, 8)), Tensor1D.randn(8).trace()
    y = w.trace(on=x) @ x.ref
    y.sum().backward()


def bug_weight_on_the_left() -> None:
    w, x = nn.parameter(Tensor2D.randn(2, 8)), Tensor1D.randn(8).trace()
    w @ x  # error: tape OperandError


def ok_two_losses_added() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    fit = nn.mse(model(x.trace()), y)
    penalty = model.weight.trace(on=fit).square().sum()
    (fit + (0.01 * penalty).ref).backward()


def bug_two_losses_added() -> None:
    (x, y), model = batch(), nn.Linear(8, 2)
    fit = nn.mse(model(x.trace()), y)
    penalty = model.weight.trace(on=fit).square().sum()
    (fit + 0.01 * penalty).backward()  # error: tape OperandError


def ok_branches_joined_with_their_tapes() -> None:
    x = batch()[0].trace()
    left, right = nn.Linear(8, 3)(x.fork()), nn.Linear(8, 4)(x)
    df.concat(left, right.ref, axis=1).sum().backward()


def bug_branches_joined_with_their_tapes() -> None:
    x = batch()[0].trace()
    left, right = nn.Linear(8, 3)(x.fork()), nn.Linear(8, 4)(x)
    df.concat(left, right, axis=1).sum().backward()  # error: tape OperandError


def ok_taped_values_stacked() -> None:
    x = batch()[0].trace()
    heads = [nn.Linear(8, 2)(x.fork()) for _ in range(3)]
    df.stack([head.ref for head in heads], on=x).mean().backward()


def bug_taped_values_stacked() -> None:
    x = batch()[0].trace()
    heads = [nn.Linear(8, 2)(x.fork()) for _ in range(3)]
    df.stack(heads, on=x).mean().backward()  # error: tape OperandError


def ok_stack_without_the_tape() -> None:
    x = batch()[0].trace()
    heads = [nn.Linear(8, 2)(x.fork()).ref for _ in range(3)]
    df.stack(heads, on=x).mean().backward()


def bug_stack_without_the_tape() -> None:
    x = batch()[0].trace()
    heads = [nn.Linear(8, 2)(x.fork()).ref for _ in range(3)]
    df.stack(heads).mean().backward()  # error: tape OperandError


def ok_gate_with_its_tape() -> None:
    value, gate = nn.Linear(8, 6)(batch()[0].trace()).chunk(2, axis=1)
    (value * gate.sigmoid().ref).sum().backward()


def bug_gate_with_its_tape() -> None:
    value, gate = nn.Linear(8, 6)(batch()[0].trace()).chunk(2, axis=1)
    (value * gate.sigmoid()).sum().backward()  # error: tape OperandError


def ok_traced_twice() -> None:
    features = nn.Linear(8, 4)(batch()[0].trace())
    nn.Linear(4, 1)(features.detach().trace()).sum().backward()


def bug_traced_twice() -> None:
    features = nn.Linear(8, 4)(batch()[0].trace())
    nn.Linear(4, 1)(features.trace()).sum().backward()  # error: tape OperandError


def ok_running_mean_given_a_tape() -> None:
    running = nn.buffer(Tensor1D.zeros(8))
    mean = batch()[0].trace().mean(axis=0)
    running.assign(mean.detach() * 0.1 + running * 0.9)


def bug_running_mean_given_a_tape() -> None:
    running = nn.buffer(Tensor1D.zeros(8))
    mean = batch()[0].trace().mean(axis=0)
    running.assign(mean * 0.1 + running * 0.9)  # error: tape OperandError


def ok_leaky_slope_with_its_tape() -> None:
    x = batch()[0].trace()
    df.maximum(x.fork() * 0.01, x.ref).sum().backward()


def bug_leaky_slope_with_its_tape() -> None:
    x = batch()[0].trace()
    df.maximum(x.fork() * 0.01, x).sum().backward()  # error: tape OperandError
