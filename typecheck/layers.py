"""Norms, activations, dropout and losses."""

from typing import Generic, Literal, NewType, TypeVar

import dfpy as df
from dfpy import NoneTape, Tensor1D, Tensor2D, Tensor4D, nn

Batch = NewType("Batch", int)
B = TypeVar("B", bound=df.Size)
W = TypeVar("W", bound=df.Size)
H = TypeVar("H", bound=df.Tape)


def rows() -> Tensor2D[Batch, Literal[8]]:
    return Tensor2D.rand(Batch(5), 8)


def images() -> Tensor4D[Batch, Literal[3], Literal[6], Literal[6]]:
    return Tensor4D.rand(Batch(5), 3, 6, 6)


def labels() -> Tensor1D[Batch, NoneTape, df.I64]:
    return Tensor1D.zeros(Batch(5), dtype=df.I64)


class Block(nn.Module, Generic[W]):
    def __init__(self, width: W) -> None:
        self.body = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Dropout(0.1)
        )
        self.norm = nn.RMSNorm(width)

    def __call__(self, x: Tensor2D[B, W, H]) -> Tensor2D[B, W, H]:
        return self.norm(self.body(x.fork()) + x.ref)


def ok_a_block_generic_in_its_width() -> None:
    model = nn.Sequential(Block(8), nn.PReLU(), nn.LeakyReLU(), nn.Identity(), nn.LogSoftmax())
    nn.kl_div(model(rows().trace()), rows().softmax()).backward(wrt=model)


def ok_a_norm_without_state_takes_any_float() -> None:
    model = nn.Sequential(nn.LayerNorm(8, elementwise_affine=False))
    print(model(rows().astype(df.F64)))


def ok_layer_norm_width() -> None:
    model = nn.Sequential(nn.Linear(8, 4), nn.LayerNorm(4))
    print(model(rows()))


def bug_layer_norm_width() -> None:
    model = nn.Sequential(nn.Linear(8, 4), nn.LayerNorm(8))
    print(model(rows()))  # error: shape ShapeError


def ok_rms_norm_element_type() -> None:
    model = nn.Sequential(nn.RMSNorm(8)).astype(df.F64)
    print(model(rows().astype(df.F64)))


def bug_rms_norm_element_type() -> None:
    model = nn.Sequential(nn.RMSNorm(8)).astype(df.F64)
    print(model(rows()))  # error: dtype DTypeError


def ok_batch_norm_channels() -> None:
    model = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4))
    print(model(images()))


def bug_batch_norm_channels() -> None:
    model = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(3))
    print(model(images()))  # error: shape ShapeError


def ok_batch_norm_rank() -> None:
    print(nn.BatchNorm2D(3)(images()))


def bug_batch_norm_rank() -> None:
    print(nn.BatchNorm1D(3)(images()))  # error: shape ShapeError


def ok_group_norm_channels() -> None:
    model = nn.Sequential(nn.Conv2D(3, 8, 3), nn.GroupNorm(4, 8), nn.Conv2D(8, 2, 1))
    print(model(images()))


def bug_group_norm_channels() -> None:
    model = nn.Sequential(nn.Conv2D(3, 8, 3), nn.GroupNorm(4, 4), nn.Conv2D(8, 2, 1))
    print(model(images()))  # error: shape ShapeError


def ok_group_norm_groups() -> None:
    print(nn.GroupNorm(num_channels=8, num_groups=4)(rows()))


def bug_group_norm_groups() -> None:
    print(nn.GroupNorm(num_channels=8, num_groups=3)(rows()))  # error: shape ShapeError


def ok_group_norm_element_type() -> None:
    model = nn.Sequential(nn.GroupNorm(2, 8, affine=False))
    print(model(rows().astype(df.F64)))


def bug_group_norm_element_type() -> None:
    model = nn.Sequential(nn.GroupNorm(2, 8))
    print(model(rows().astype(df.F64)))  # error: dtype DTypeError


def ok_sizes_pass_through_simple_layers() -> None:
    model = nn.Sequential(nn.BatchNorm1D(8), nn.ELU(), nn.Dropout(), nn.Linear(8, 2))
    print(model(rows()))


def bug_sizes_pass_through_simple_layers() -> None:
    model = nn.Sequential(nn.BatchNorm1D(8), nn.ELU(), nn.Dropout(), nn.Linear(9, 2))
    print(model(rows()))  # error: shape ShapeError


def ok_prelu_channels() -> None:
    print(nn.PReLU(3)(images()))


def bug_prelu_channels() -> None:
    print(nn.PReLU(6)(images()))  # error: shape ShapeError


def ok_softmax_axis() -> None:
    model = nn.Sequential(nn.Flatten(), nn.Softmax(axis=1))
    print(model(images()))


def bug_softmax_axis() -> None:
    model = nn.Sequential(nn.Flatten(), nn.Softmax(axis=-3))
    print(model(images()))  # error: shape ShapeError


def ok_dropout_of_ids() -> None:
    print(nn.Dropout()(labels().astype(df.F32)))


def bug_dropout_of_ids() -> None:
    print(nn.Dropout()(labels()))  # error: dtype DTypeError


def ok_identity_moves_the_tape() -> None:
    x = rows().trace()
    print(nn.Identity()(x.fork()))
    print(x.sum())


def bug_identity_moves_the_tape() -> None:
    x = rows().trace()
    print(nn.Identity()(x))
    print(x.sum())  # error: use-after-move TapeMovedError


def ok_probabilities_for_other_classes() -> None:
    print(nn.cross_entropy(rows(), Tensor2D.rand(Batch(5), 8)))


def bug_probabilities_for_other_classes() -> None:
    print(nn.cross_entropy(rows(), Tensor2D.rand(Batch(5), 7)))  # error: shape ShapeError


def ok_ignoring_among_probabilities() -> None:
    print(nn.cross_entropy(rows(), labels(), ignore_index=0))


def bug_ignoring_among_probabilities() -> None:
    print(nn.cross_entropy(rows(), rows(), ignore_index=0))  # error: arg-type ArgumentError


def ok_one_logit_against_a_vector() -> None:
    logits = nn.Linear(8, 1)(rows()).squeeze(1)
    target = labels().astype(df.F32)
    print(nn.binary_cross_entropy_with_logits(logits, target))


def bug_one_logit_against_a_vector() -> None:
    logits = nn.Linear(8, 1)(rows())
    target = labels().astype(df.F32)
    print(nn.binary_cross_entropy_with_logits(logits, target))  # error: shape ShapeError


def ok_teacher_keeps_its_tape() -> None:
    student = rows().trace()
    teacher = student.fork().softmax()
    print(nn.kl_div(student, teacher.detach()))


def bug_teacher_keeps_its_tape() -> None:
    student = rows().trace()
    teacher = student.fork().softmax()
    print(nn.kl_div(student, teacher))  # error: tape OperandError


def ok_a_layer_called_through_its_class() -> None:
    print(nn.ReLU.__call__(nn.ReLU(), rows()))


def bug_a_layer_called_through_its_class() -> None:
    print(nn.ReLU.__call__(nn.ReLU(), rows().astype(df.I64)))  # error: dtype DTypeError
