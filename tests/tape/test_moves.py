"""Who owns the tape, and what only borrows it."""

import gc
import runpy
import weakref

import numpy as np
import pytest

import dfpy as df
from dfpy import Tensor1D, Tensor2D, nn
from tests.helpers import tensor


@pytest.fixture
def x():
    return tensor([1, 2, 3])


def test_a_second_move_says_where_the_tape_went(x):
    t = x.trace()
    t.exp()
    with pytest.raises(df.TapeMovedError, match=r"result of exp.*fork\(\).*ref"):
        t.sum()


@pytest.mark.parametrize(
    "line", ["print(h.std().item())", "y = h + 1", "y = nn.Linear(3, 1)(h)", "h.split_tape()"]
)
def test_a_second_move_gives_the_line_of_the_first(line, x, tmp_path):
    path = tmp_path / "program.py"
    path.write_text(f"h = x.trace().exp()\n{line}\nh.sum()\n")
    with pytest.raises(df.TapeMovedError, match=r"t\.detach\(\)") as caught:
        runpy.run_path(path, {"x": x, "nn": nn})
    assert str(caught.value).endswith(f'program.py", line 2\n    {line}')


def test_ref_passes_gradient_and_detach_stops_it(x):
    t, u = x.trace() * 2, x.trace() * 2
    assert (t * t.ref).sum().backward()[x].tolist() == [8, 16, 24]
    assert (u * u.detach()).sum().backward()[x].tolist() == [4, 8, 12]


def test_borrowing_works_after_a_move(x):
    t = x.trace() * 2
    main = t + 1
    assert t.tolist() == t.ref.tolist() == t.detach().tolist() == np.asarray(t).tolist()
    assert t.argmax().item() == 2
    branches = t.fork().square().ref, x.trace(on=t).square().ref, df.ones_like(t)
    for branch in (*branches, tensor(1).broadcast_like(t), t.gt(t).astype(df.F32)):
        main += branch
    grads = main.sum().backward(wrt=[t, x])
    assert grads[t].tolist() == [5, 9, 13]
    assert grads[x].tolist() == [12, 22, 32]


def test_backward_spends_every_branch(x):
    t = x.trace()
    branch, (value, tape) = t.fork(), t.fork().split_tape()
    loss = t.sum()
    loss.backward()
    uses = (
        loss.backward,
        branch.exp,
        branch.fork,
        lambda: x.trace(on=t),
        lambda: value.put_tape(tape),
    )
    for use in uses:
        with pytest.raises(df.TapeMovedError, match="spent"):
            use()
    assert loss.item() == 6


def test_a_split_tape_is_put_once(x):
    t = x.trace().square()
    value, tape = t.split_tape()
    with pytest.raises(df.TapeMovedError, match="split_tape"):
        t.sum()
    with pytest.raises(df.LostGradientError):
        (value * 2).put_tape(tape)
    joined = x.put_tape(tape)
    with pytest.raises(df.TapeMovedError, match="already been put"):
        value.put_tape(tape)
    assert (joined * value).sum().backward()[x].tolist() == [3, 12, 27]


def test_tape_generic_code_is_free_without_a_tape(x):
    value, tape = x.fork().trace(on=x).split_tape()
    assert isinstance(tape, df.NoneTape)
    assert "tape" not in repr(value.put_tape(tape))


def test_integers_can_carry_a_tape():
    w = nn.parameter(tensor([1, 1]))
    ids = Tensor2D.new([[2], [3]], dtype=df.I64).trace()
    assert ((ids + 1).reshape(2).astype(df.F32) * w).sum().backward()[w].tolist() == [3, 4]


def test_views_of_untaped_tensors_train_their_bases():
    w, b = nn.parameter(tensor([[1, 2], [3, 4], [5, 6]], df.F64)), nn.parameter(tensor([0, 0]))
    y = tensor([[1, 10], [2, 20]]).trace() @ w[1:].astype(df.F32).T
    grads = (y + b.broadcast_like(y)).sum().backward()
    assert grads[w].tolist() == [[0, 0], [3, 30], [3, 30]]
    assert grads[b].tolist() == [2, 2]


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.exp(),
        lambda x: x.astype(df.F64),
        lambda x: (x.trace() + 1) * 2,  # the rules need no operand
        lambda x: x.trace().square().sum().backward(),
    ],
)
def test_no_numbers_are_kept_that_are_not_needed(use):
    x = Tensor1D.ones(1000)
    numbers = weakref.ref(x._value.data)
    kept = use(x)
    del x
    assert numbers() is None, kept


@pytest.mark.parametrize("length", [20_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_long_tapes_and_long_chains_of_views(length):
    x = tensor([0], df.F64)
    t, view = x.trace(), x
    for _ in range(length):
        view = view[::-1]
        t = t + view
    assert t.sum().backward(wrt=x)[x].tolist() == [length + 1]


def test_every_piece_is_a_branch_and_stack_joins_them(x):
    t = x.trace()
    first, second, third = t.chunk(3)
    with pytest.raises(df.TapeMovedError, match="chunk"):
        t.sum()
    joined = df.stack([third.square().ref, (second * first.ref).ref], on=t)
    assert joined.sum().backward()[x].tolist() == [2, 1, 6]
