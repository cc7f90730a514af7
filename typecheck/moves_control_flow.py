"""Moves along branches, loops, exceptions and comprehensions."""

import contextlib
from typing import Literal, assert_never

import numpy as np

import dfpy as df
from dfpy import OwnedTape, Tensor2D, nn, optim

Hidden = Tensor2D[Literal[2], Literal[3], OwnedTape]

encoder = nn.Linear(4, 3)


def hidden() -> Hidden:
    return encoder(Tensor2D.randn(2, 4).trace())


def setting() -> bool:
    return True


def activation() -> Literal["relu", "tanh"]:
    return "relu"


def bug_moved_in_one_branch() -> None:
    h = hidden()
    if setting():
        print(h.relu())
    h.sum().backward()  # error: use-after-move TapeMovedError


def ok_moved_in_one_branch() -> None:
    h = hidden()
    if setting():
        h = h.relu()
    h.sum().backward()


def bug_missing_early_return() -> None:
    h = hidden()
    if setting():
        h.sum().backward()
    h.mean().backward()  # error: use-after-move TapeMovedError


def ok_missing_early_return() -> None:
    h = hidden()
    if setting():
        h.sum().backward()
        return
    h.mean().backward()


def bug_conditional_expression() -> None:
    h = hidden()
    out = h.relu() if setting() else h.tanh()
    print(h + out.ref)  # error: use-after-move TapeMovedError


def ok_conditional_expression() -> None:
    h = hidden()
    out = h.relu() if setting() else h.tanh()
    print(out + h.ref)


def bug_boolean_expression() -> None:
    h = hidden()
    if setting() and h.max().item() > 1e6:
        return
    h.sum().backward()  # error: use-after-move TapeMovedError


def ok_boolean_expression() -> None:
    h = hidden()
    if setting() and h.detach().max().item() > 1e6:
        return
    h.sum().backward()


def bug_traced_outside_the_loop() -> None:
    opt = optim.SGD(encoder, lr=0.1)
    x = Tensor2D.randn(2, 4).trace()
    for _ in range(3):
        loss = encoder(x).square().mean()  # error: use-after-move TapeMovedError
        opt.update(loss.backward())


def ok_traced_outside_the_loop() -> None:
    opt = optim.SGD(encoder, lr=0.1)
    x = Tensor2D.randn(2, 4)
    for _ in range(3):
        loss = encoder(x.trace()).square().mean()
        opt.update(loss.backward())


def bug_many_heads() -> None:
    h = hidden()
    for head in (nn.Linear(3, 5), nn.Linear(3, 5)):
        print(head(h))  # error: use-after-move TapeMovedError


def ok_many_heads() -> None:
    h = hidden()
    for head in (nn.Linear(3, 5), nn.Linear(3, 5)):
        print(head(h.fork()))


def bug_continue_skips_the_assignment() -> None:
    h = hidden()
    for step in range(3):
        out = h.relu()  # error: use-after-move TapeMovedError
        if step == 0:
            continue
        h = out.tanh()


def ok_continue_skips_the_assignment() -> None:
    h = hidden()
    for step in range(3):
        out = h.relu()
        h = out
        if step == 0:
            continue
        h = out.tanh()


def bug_break_skips_the_assignment() -> None:
    h = hidden()
    for step in range(3):
        out = h.relu()
        if step == 1:
            break
        h = out
    h.sum().backward()  # error: use-after-move TapeMovedError


def ok_break_skips_the_assignment() -> None:
    h = hidden()
    for step in range(3):
        out = h.fork().relu()
        if step == 1:
            break
        h = out
    h.sum().backward()


def bug_loop_else() -> None:
    h = hidden()
    for limit in (-2.0, -1.0):
        if h.detach().abs().max().item() < limit:
            break
    else:
        print(h.tanh())
    h.sum().backward()  # error: use-after-move TapeMovedError


def ok_loop_else() -> None:
    h = hidden()
    for limit in (-2.0, -1.0):
        if h.detach().abs().max().item() < limit:
            break
    else:
        h = h.tanh()
    h.sum().backward()


def bug_while_true() -> None:
    h, steps = hidden(), 0
    while True:
        out = h.tanh()  # error: use-after-move TapeMovedError
        steps += 1
        if steps == 3:
            break
    out.sum().backward()


def ok_while_true() -> None:
    h, steps = hidden(), 0
    while True:
        out = h = h.tanh()
        steps += 1
        if steps == 3:
            break
    out.sum().backward()


def bug_while_condition() -> None:
    h = hidden().exp() + 1.0
    while h.max().item() > 0.5:
        h = h * 0.5  # error: use-after-move TapeMovedError


def ok_while_condition() -> None:
    h = hidden().exp() + 1.0
    while h.detach().max().item() > 0.5:
        h = h * 0.5


def bug_handler_after_a_move() -> None:
    h = hidden()
    try:
        out = h.relu()
        print(out.to("no such device"))
    except df.DeviceError:
        print(h.tanh())  # error: use-after-move TapeMovedError


def ok_handler_after_a_move() -> None:
    h = hidden()
    try:
        out = h.fork().relu()
        print(out.to("no such device"))
    except df.DeviceError:
        print(h.tanh())


def bug_finally() -> None:
    h = hidden()
    try:
        print(h.relu())
        return
    finally:
        print(h.max().item())  # error: use-after-move TapeMovedError


def ok_finally() -> None:
    h = hidden()
    try:
        print(h.relu())
        return
    finally:
        print(h.detach().max().item())


def bug_with() -> None:
    h = hidden()
    with np.errstate(all="ignore"):
        out = h.exp()
    print(h * out.ref)  # error: use-after-move TapeMovedError


def ok_with() -> None:
    h = hidden()
    with np.errstate(all="ignore"):
        out = h.exp()
    print(out * h.ref)


def bug_match() -> None:
    h = hidden()
    match activation():
        case "relu":
            out = h.relu()
        case "tanh":
            out = h.tanh()
    print(h + out.ref)  # error: use-after-move TapeMovedError


def ok_match() -> None:
    h = hidden()
    match activation():
        case "relu":
            out = h.relu()
        case "tanh":
            out = h.tanh()
    print(out + h.ref)


def bug_match_capture() -> None:
    h = hidden()
    match h:
        case captured:
            print(captured.relu())
    h.sum().backward()  # error: use-after-move TapeMovedError


def ok_match_capture() -> None:
    h = hidden()
    match h:
        case captured:
            print(captured.fork().relu())
    h.sum().backward()


def bug_list_comprehension() -> None:
    h = hidden()
    print([h * scale for scale in (1, 2)])  # error: use-after-move TapeMovedError


def ok_list_comprehension() -> None:
    h = hidden()
    print([h.fork() * scale for scale in (1, 2)])


def bug_dict_comprehension() -> None:
    h = hidden()
    print({n: h**n for n in (2, 3)})  # error: use-after-move TapeMovedError


def ok_dict_comprehension() -> None:
    h = hidden()
    print({n: h.fork() ** n for n in (2, 3)})


def bug_generator() -> None:
    h = hidden()
    rows = (h[n] for n in range(2))  # error: use-after-move TapeMovedError
    print(*rows)


def ok_generator() -> None:
    h = hidden()
    rows = (h.fork()[n] for n in range(2))
    print(*rows)


def ok_either_branch() -> None:
    h = hidden()
    if setting():
        h.sum().backward()
    else:
        h.mean().backward()


def ok_the_same_test_twice() -> None:
    h, training, kind = hidden(), setting(), activation()
    if training:
        h.sum().backward()
    print("between")
    if not training:
        print(h.mean())
    h = hidden()
    if kind == "relu":
        print(h.relu())
    if kind == "tanh":
        print(h.tanh())


def ok_a_flag_records_the_move() -> None:
    h, done = hidden(), False
    for _ in range(3):
        if not done:
            h.sum().backward()
            done = True


def ok_every_case_assigns() -> None:
    h, kind = hidden(), activation()
    out = h * 2
    if kind == "relu":
        h = out.relu()
    elif kind == "tanh":
        h = out.tanh()
    out = h * 2
    match kind:
        case "relu":
            h = out.relu()
        case "tanh":
            h = out.tanh()
        case _:
            assert_never(kind)
    h.sum().backward()


def ok_moved_just_before_break() -> None:
    h = hidden()
    for step in range(3):
        if step == 1:
            h.sum().backward()
            break


def ok_recurrence() -> None:
    cell, h = nn.Linear(3, 3), hidden()
    for _ in range(3):
        previous = h
        h = cell(h).tanh() + previous.ref
    h.sum().backward()


def ok_each_item_moves_once() -> None:
    states = [hidden(), hidden()]
    for h in [h.relu() for h in states if h.shape]:
        h.sum().backward()


def ok_a_tape_for_each_step() -> None:
    h = hidden()
    for _ in range(3):
        loss = h.sum()
        h = hidden()
        loss.backward()


def ok_an_operation_that_raises_moves_nothing() -> None:
    h = hidden()
    try:
        out = h.to("no such device")
    except df.DeviceError:
        out = h.to("cpu")
    with contextlib.suppress(df.DeviceError):
        out.to("no such device")
    out.sum().backward()


def ok_finally_assigns() -> None:
    h = hidden()
    for _ in range(2):
        try:
            h.sum().backward()
            continue
        finally:
            h = hidden()


def ok_only_the_first_item() -> None:
    h = hidden()
    print(next(h * scale for scale in (1, 2)))
