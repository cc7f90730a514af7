"""Sequences, decoders and pooled heads: sizes through the other convolutions and pools."""

# Only the plugin can work out the sizes that are asserted here.
# pyright: reportAssertTypeFailure=false

from typing import Literal, NewType, TypeVar, assert_type

import dfpy as df
from dfpy import Tensor1D, Tensor3D, Tensor4D, nn

Batch = NewType("Batch", int)
Time = NewType("Time", int)
Side = NewType("Side", int)
S = TypeVar("S", bound=df.Size)
H = TypeVar("H", bound=df.Tape)


def digits() -> Tensor4D[Batch, Literal[1], Literal[28], Literal[28]]:
    return Tensor4D.rand(Batch(2), 1, 28, 28)


def sounds() -> Tensor3D[Batch, Time, Literal[4]]:
    return Tensor3D.rand(Batch(2), Time(9), 4)


def doubled(
    x: Tensor3D[Literal[2], S, S, H],
) -> Tensor3D[Literal[3], df.Mul[S, Literal[4]], df.Mul[S, Literal[4]], H]:
    return nn.Sequential(nn.ConvTranspose2D(2, 3, 4, 2, 1), nn.Upsample(scale_factor=2))(x)


def ok_named_sizes_survive() -> None:
    x = Tensor3D.rand(2, Side(3), Side(3))
    assert_type(doubled(x).avg_pool2d(4), Tensor3D[Literal[3], Side, Side])
    assert_type(nn.GlobalMinPool2D()(x), Tensor1D[Literal[2]])
    causal = nn.Conv1D(4, 5, 3, padding=(4, 0), dilation=2)
    assert_type(causal(sounds().permute(0, 2, 1)), Tensor3D[Batch, Literal[5], Time])


def ok_indices_only_borrow() -> None:
    x = digits().trace()
    indices = x.max_pool2d_indices(2)
    assert_type(indices, Tensor4D[Batch, Literal[1], Literal[14], Literal[14], df.NoneTape, df.I64])
    x.max_pool2d(2).sum().backward()


def ok_channels_last_in_a_sequence() -> None:
    print(nn.Conv1D(4, 8, 3)(sounds().permute(0, 2, 1)))


def bug_channels_last_in_a_sequence() -> None:
    print(nn.Conv1D(4, 8, 3)(sounds()))  # error: shape ShapeError


def ok_decoder_one_pixel_short() -> None:
    x, down = digits(), nn.Conv2D(1, 4, 3, 2, 1)
    up = nn.ConvTranspose2D(4, 1, 3, 2, 1, output_padding=1)
    nn.mse(nn.Sequential(down, up)(x.trace()), x).backward()


def bug_decoder_one_pixel_short() -> None:
    x, down = digits(), nn.Conv2D(1, 4, 3, 2, 1)
    up = nn.ConvTranspose2D(4, 1, 3, 2, 1)
    nn.mse(nn.Sequential(down, up)(x.trace()), x).backward()  # error: shape ShapeError


def ok_output_padding_as_large_as_the_stride() -> None:
    print(nn.ConvTranspose2D(4, 1, 3, stride=2, output_padding=1))


def bug_output_padding_as_large_as_the_stride() -> None:
    print(nn.ConvTranspose2D(4, 1, 3, stride=2, output_padding=2))  # error: shape ShapeError


def ok_skip_connection_of_an_odd_size() -> None:
    skip = nn.AvgPool2D(4)(digits())
    branch = nn.Sequential(nn.MinPool2D(2), nn.Upsample(size=7))
    print(branch(skip) + skip)


def bug_skip_connection_of_an_odd_size() -> None:
    skip = nn.AvgPool2D(4)(digits())
    branch = nn.Sequential(nn.MinPool2D(2), nn.Upsample(scale_factor=2))
    print(branch(skip) + skip)  # error: shape ShapeError


def ok_head_after_global_pooling() -> None:
    features = nn.Sequential(nn.Conv2D(1, 8, 3), nn.GlobalAvgPool2D())
    print(nn.Linear(8, 10)(features(digits())))


def bug_head_after_global_pooling() -> None:
    features = nn.Sequential(nn.Conv2D(1, 8, 3), nn.GlobalAvgPool2D())
    print(nn.Linear(8 * 26 * 26, 10)(features(digits())))  # error: shape ShapeError


def ok_pooling_twice() -> None:
    pooled = nn.AvgPool2D(2)(digits())
    print(nn.GlobalMaxPool2D()(pooled))


def bug_pooling_twice() -> None:
    pooled = nn.GlobalAvgPool2D()(digits())
    print(nn.GlobalMaxPool2D()(pooled))  # error: shape ShapeError


def ok_upsampling_to_no_size() -> None:
    print(nn.Upsample(scale_factor=1.5, interpolation="bilinear"))


def bug_upsampling_to_no_size() -> None:
    print(nn.Upsample(interpolation="bilinear"))  # error: shape ShapeError


def ok_padding_keeps_the_other_sizes() -> None:
    wide = digits().pad(1, 3, axis=-1)
    assert_type(wide, Tensor4D[Batch, Literal[1], Literal[28], Literal[32]])
    assert_type(sounds().pad(0, 0, axis=1), Tensor3D[Batch, Time, Literal[4]])
    assert_type(sounds().pad(2, 0, axis=1), Tensor3D[Batch, df.Dyn, Literal[4]])
    twice = sounds().pad(0, Time(9), axis=1)
    assert_type(twice, Tensor3D[Batch, df.Mul[Time, Literal[2]], Literal[4]])


def ok_padding_to_meet_a_skip() -> None:
    small = digits()[:, :, 1:]
    print(df.concat(small.trace().pad(0, 1, axis=2), digits(), axis=1))


def bug_padding_to_meet_a_skip() -> None:
    small = digits()[:, :, 1:]
    print(df.concat(small.trace().pad(1, 1, axis=2), digits(), axis=1))  # error: shape ShapeError


def ok_padding_moves_the_tape() -> None:
    x = digits().trace()
    print(x.fork().pad(1, 1, axis=2))
    print(x.sum())


def bug_padding_moves_the_tape() -> None:
    x = digits().trace()
    print(x.pad(1, 1, axis=2))
    print(x.sum())  # error: use-after-move TapeMovedError
