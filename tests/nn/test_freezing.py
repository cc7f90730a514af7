"""Frozen parameters count as plain data, and no gradient goes wrong as they freeze or thaw."""

import copy
import pickle

import pytest

import dfpy as df
from dfpy import nn
from tests.checkpoints.models import holding
from tests.helpers import tensor


def test_what_is_computed_from_frozen_parameters_is_plain_data():
    model, x = holding(w=[3]).freeze(), tensor([2])
    for _ in range(2):
        assert (x.trace() * model.w.square()).sum().backward()[x].tolist() == [9]
        model.load_state_dict({"w": [-3]})
    model.unfreeze()
    with pytest.raises(df.LostGradientError):
        x.trace() * model.w.square()


def test_a_frozen_parameters_partial_gradient_is_refused():
    model = holding(w=[3]).freeze()
    grads = (tensor([2]).trace() * model.w + model.w.square()).sum().backward()
    with pytest.raises(df.LostGradientError):
        grads[model.w]


def test_a_value_computed_while_frozen_does_not_hide_part_of_a_gradient():
    model = holding(w=[3]).freeze()
    square = model.w.square()
    model.unfreeze()
    grads = (tensor([2]).trace() * model.w + square).sum().backward(wrt=model)
    with pytest.raises(df.LostGradientError):
        grads[model.w]
    assert (tensor([2]).trace() * model.w + square.detach()).sum().backward()[model.w].tolist() == [
        2
    ]


def test_freezing_does_not_excuse_an_earlier_computation():
    model = holding(w=[3])
    square = model.w.square()
    model.freeze()
    with pytest.raises(df.LostGradientError):
        tensor([2]).trace() + square


def test_a_view_and_a_tape_from_before_unfreezing_still_reach_the_parameter():
    model = holding(w=[3]).freeze()
    view, t = model.w.reshape(1), tensor([2]).trace() * model.w
    model.unfreeze()
    assert (t * view).sum().backward()[model.w].tolist() == [12]


def test_frozen_parameters_are_left_out_of_the_norm():
    model = nn.Sequential(nn.Linear(1, 1, bias=False).freeze(), nn.Linear(1, 1, bias=False))
    model.load_state_dict({"0.weight": [[3]], "1.weight": [[5]]})
    assert model(tensor([2]).trace()).sum().backward().norm() == 6


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), lambda m: m.astype(df.F32)]
)
def test_copies_keep_the_flag_and_have_their_own(clone):
    model = nn.Sequential(nn.Linear(1, 1, bias=False).freeze(), nn.Linear(1, 1, bias=False))
    twin = clone(model)
    model.unfreeze()
    assert [parameter._is_frozen for parameter in twin.parameters()] == [True, False]
    tensor([[1]]).trace() + twin[0].weight.square()
