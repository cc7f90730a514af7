"""Convolutional networks: channels, spatial sizes and the width after flattening."""

from typing import Final, Generic, Literal, NewType, TypeVar

import dfpy as df
from dfpy import Tensor1D, Tensor2D, Tensor3D, Tensor4D, nn, optim

Batch = NewType("Batch", int)
Height = NewType("Height", int)
Width = NewType("Width", int)
B = TypeVar("B", bound=df.Size)
C = TypeVar("C", bound=df.Size)
Y = TypeVar("Y", bound=df.Size)
X = TypeVar("X", bound=df.Size)
H = TypeVar("H", bound=df.Tape)
SIDE: Final = 28
PIXELS: Final = SIDE * SIDE


def digits() -> Tensor4D[Batch, Literal[1], Literal[28], Literal[28]]:
    return Tensor4D.rand(Batch(5), 1, SIDE, SIDE)


def thumbnails() -> Tensor4D[Batch, Literal[3], Literal[32], Literal[32]]:
    return Tensor4D.rand(Batch(5), 3, 32, 32)


def photos() -> Tensor4D[Batch, Literal[3], Height, Width]:
    return Tensor4D.rand(Batch(5), 3, Height(12), Width(18))


class Block(nn.Module, Generic[C]):
    def __init__(self, channels: C) -> None:
        self.first = nn.Conv2D(channels, channels, 3, padding=1)
        self.second = nn.Conv2D(channels, channels, 3, padding=1, bias=False)

    def __call__(self, x: Tensor4D[B, C, Y, X, H]) -> Tensor4D[B, C, Y, X, H]:
        return (self.second(self.first(x.fork()).relu()) + x.ref).relu()


def global_pool(x: Tensor4D[B, C, Y, X, H]) -> Tensor2D[B, C, H]:
    return x.mean(axis=(2, 3))


class ResNet(nn.Module):
    def __init__(self) -> None:
        self.stem = nn.Sequential(nn.Conv2D(3, 8, 3, padding=1), nn.ReLU())
        self.blocks = [Block(8) for _ in range(2)]
        self.tail = nn.Sequential(nn.Conv2D(8, 16, 3, stride=2, padding=1), Block(16), global_pool)
        self.head = nn.Linear(16, 10)

    def __call__(self, x: Tensor4D[B, Literal[3], Y, X, H]) -> Tensor2D[B, Literal[10], H]:
        h = self.stem(x)
        for block in self.blocks:
            h = block(h)
        return self.head(self.tail(h))


class LeNet(nn.Module):
    def __init__(self) -> None:
        self.conv1 = nn.Conv2D(1, 6, kernel_size=5, padding=2)
        self.conv2 = nn.Conv2D(6, 16, kernel_size=5)
        self.pool = nn.MaxPool2D(2)
        self.fc = nn.Linear(16 * 5 * 5, 10)

    def __call__(
        self, x: Tensor4D[B, Literal[1], Literal[28], Literal[28], H]
    ) -> Tensor2D[B, Literal[10], H]:
        h = self.pool(self.conv1(x).relu())
        h = self.pool(self.conv2(h).relu())
        h = h.reshape(h.shape[0], -1)
        return self.fc(h)


def ok_resnet() -> None:
    model, x = ResNet(), photos()
    labels = Tensor1D.zeros(x.shape[0], dtype=df.I64)
    optim.SGD(model).update(nn.cross_entropy(model(x.trace()), labels).backward(wrt=model))
    print(model(thumbnails()).argmax(axis=1))


def ok_sizes_that_change_in_a_loop() -> None:
    x = thumbnails()
    for _ in range(5):
        x = x + nn.Conv2D(3, 3, 3, padding=1)(x)
        x = x.max_pool2d(2)
    print(nn.Linear(3, 10)(x.flatten(1)))


def ok_stages_in_a_list() -> None:
    x = thumbnails()
    for stage in [nn.Conv2D(3, 8, 5), nn.Conv2D(8, 16, (3, 1), stride=2)]:
        x = stage(x).relu()
    print(nn.Linear(16, 10)(x.mean(axis=(2, 3))))


def ok_shape_passed_as_a_tuple() -> None:
    x = digits()
    flat = x.flatten(1)
    print(flat.reshape(*x.shape))


def bug_shape_passed_as_a_tuple() -> None:
    x = digits()
    flat = x.flatten(1)
    print(flat.reshape(x.shape))  # error: arg-type ShapeError


def ok_patches_counted_by_true_division() -> None:
    x = digits()
    print(x.reshape(x.shape[0], PIXELS // 16, 16))


def bug_patches_counted_by_true_division() -> None:
    x = digits()
    print(x.reshape(x.shape[0], PIXELS / 16, 16))  # error: arg-type ShapeError


def ok_colour_images_into_lenet() -> None:
    model = LeNet()
    print(model(digits()))


def bug_colour_images_into_lenet() -> None:
    model = LeNet()
    print(model(thumbnails()))  # error: arg-type ShapeError


def ok_flatten_size() -> None:
    features = nn.Sequential(nn.Conv2D(1, 8, 3), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten())
    model = nn.Sequential(features, nn.Linear(8 * 13 * 13, 10))
    print(model(digits()))


def bug_flatten_size() -> None:
    features = nn.Sequential(nn.Conv2D(1, 8, 3), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten())
    model = nn.Sequential(features, nn.Linear(8 * 14 * 14, 10))
    print(model(digits()))  # error: shape ShapeError


def ok_flatten_forgotten() -> None:
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 10))
    print(model(digits()))


def bug_flatten_forgotten() -> None:
    model = nn.Sequential(nn.Linear(28 * 28, 10))
    print(model(digits()))  # error: shape ShapeError


def ok_batch_flattened_too() -> None:
    layer = nn.Linear(PIXELS, 10)
    print(layer(digits()[:4].flatten(1)))


def bug_batch_flattened_too() -> None:
    layer = nn.Linear(PIXELS, 10)
    print(layer(Tensor4D.rand(4, 1, SIDE, SIDE).flatten()))  # error: shape ShapeError


def ok_colour_channels_left_out_of_the_width() -> None:
    x = thumbnails().flatten(1)
    print(nn.Linear(3 * 32**2, 10)(x))


def bug_colour_channels_left_out_of_the_width() -> None:
    x = thumbnails().flatten(1)
    print(nn.Linear(32**2, 10)(x))  # error: shape ShapeError


def ok_channel_count_between_layers() -> None:
    first = nn.Conv2D(3, 16, 3)
    second = nn.Conv2D(16, 32, 3)
    print(second(first(thumbnails()).relu()))


def bug_channel_count_between_layers() -> None:
    first = nn.Conv2D(3, 16, 3)
    second = nn.Conv2D(32, 32, 3)
    print(second(first(thumbnails()).relu()))  # error: shape ShapeError


def ok_channels_last() -> None:
    x = Tensor4D.rand(Batch(5), 32, 32, 3)
    conv = nn.Conv2D(3, 8, 3)
    print(conv(x.permute(0, 3, 1, 2)))


def bug_channels_last() -> None:
    x = Tensor4D.rand(Batch(5), 32, 32, 3)
    conv = nn.Conv2D(3, 8, 3)
    print(conv(x))  # error: shape ShapeError


def ok_channel_axis_missing() -> None:
    x = Tensor3D.rand(Batch(5), SIDE, SIDE)
    conv = nn.Conv2D(1, 8, 3)
    print(conv(x[:, None]))


def bug_channel_axis_missing() -> None:
    x = Tensor3D.rand(Batch(5), SIDE, SIDE)
    conv = nn.Conv2D(1, 8, 3)
    print(conv(x))  # error: shape ShapeError


def ok_flat_pixels_into_a_convolution() -> None:
    x = Tensor2D.rand(Batch(5), PIXELS)
    conv = nn.Conv2D(1, 8, 3)
    print(conv(x.reshape(-1, 1, SIDE, SIDE)))


def bug_flat_pixels_into_a_convolution() -> None:
    x = Tensor2D.rand(Batch(5), PIXELS)
    conv = nn.Conv2D(1, 8, 3)
    print(conv(x))  # error: shape ShapeError


def ok_reshape_to_the_wrong_side() -> None:
    x = Tensor2D.rand(16, PIXELS)
    print(x.reshape(16, 1, 28, 28))


def bug_reshape_to_the_wrong_side() -> None:
    x = Tensor2D.rand(16, PIXELS)
    print(x.reshape(16, 1, 32, 32))  # error: shape ShapeError


def ok_reshape_with_a_named_batch() -> None:
    x = nn.Conv2D(3, 4, 5)(thumbnails())
    print(x.reshape(x.shape[0], 4 * 28 * 28))


def bug_reshape_with_a_named_batch() -> None:
    x = nn.Conv2D(3, 4, 5)(thumbnails())
    print(x.reshape(x.shape[0], 4 * 32 * 32))  # error: shape ShapeError


def ok_view_that_changes_the_batch() -> None:
    x = nn.MaxPool2D(2)(digits())
    labels = Tensor1D.zeros(x.shape[0], dtype=df.I64)
    logits = nn.Linear(14 * 14, 10)(x.reshape(-1, 14 * 14))
    print(nn.cross_entropy(logits, labels))


def bug_view_that_changes_the_batch() -> None:
    x = nn.MaxPool2D(2)(digits())
    labels = Tensor1D.zeros(x.shape[0], dtype=df.I64)
    logits = nn.Linear(7 * 7, 10)(x.reshape(-1, 7 * 7))
    print(nn.cross_entropy(logits, labels))  # error: shape ShapeError


def ok_two_inferred_sizes() -> None:
    x = digits()
    print(x.reshape(x.shape[0], -1))


def bug_two_inferred_sizes() -> None:
    x = digits()
    print(x.reshape(-1, -1))  # error: shape ShapeError


def ok_permute_of_one_image_for_a_batch() -> None:
    x = thumbnails()
    print(x[0].permute(1, 2, 0).numpy())


def bug_permute_of_one_image_for_a_batch() -> None:
    x = thumbnails()
    print(x.permute(1, 2, 0).numpy())  # error: shape ShapeError


def ok_permute_repeats_an_axis() -> None:
    x = thumbnails()
    print(x.permute(0, 2, 3, 1))


def bug_permute_repeats_an_axis() -> None:
    x = thumbnails()
    print(x.permute(0, 2, 3, 2))  # error: shape ShapeError


def ok_kernel_larger_than_the_map() -> None:
    x = nn.Sequential(nn.Conv2D(1, 4, 5, stride=2), nn.MaxPool2D(3))(digits())
    print(nn.Conv2D(4, 8, 3)(x))


def bug_kernel_larger_than_the_map() -> None:
    x = nn.Sequential(nn.Conv2D(1, 4, 5, stride=2), nn.MaxPool2D(3))(digits())
    print(nn.Conv2D(4, 8, 5)(x))  # error: shape ShapeError


def ok_residual_without_padding() -> None:
    block = nn.Residual(nn.Sequential(nn.Conv2D(3, 3, 3, padding=1), nn.ReLU()))
    print(block(thumbnails()))


def bug_residual_without_padding() -> None:
    block = nn.Residual(nn.Sequential(nn.Conv2D(3, 3, 3), nn.ReLU()))
    print(block(thumbnails()))  # error: shape ShapeError


def ok_shortcut_without_stride() -> None:
    x = thumbnails()
    body = nn.Conv2D(3, 8, 3, stride=2, padding=1)
    print(body(x) + nn.Conv2D(3, 8, 1, stride=2)(x))


def bug_shortcut_without_stride() -> None:
    x = thumbnails()
    body = nn.Conv2D(3, 8, 3, stride=2, padding=1)
    print(body(x) + nn.Conv2D(3, 8, 1)(x))  # error: shape ShapeError


def ok_shortcut_without_projection() -> None:
    x = photos()
    body = nn.Conv2D(3, 8, 3, padding=1)
    print(body(x) + nn.Conv2D(3, 8, 1)(x))


def bug_shortcut_without_projection() -> None:
    x = photos()
    body = nn.Conv2D(3, 8, 3, padding=1)
    print(body(x) + x)  # error: shape ShapeError


def ok_dilation_needs_more_padding() -> None:
    x = thumbnails()
    print(nn.mse(nn.Conv2D(3, 3, 3, padding=2, dilation=2)(x), x))


def bug_dilation_needs_more_padding() -> None:
    x = thumbnails()
    print(nn.mse(nn.Conv2D(3, 3, 3, padding=1, dilation=2)(x), x))  # error: shape ShapeError


def ok_height_and_width_swapped() -> None:
    x = photos()
    smooth = nn.Conv2D(3, 3, 5, padding="same")(x)
    print(nn.mse(smooth.permute(0, 2, 3, 1), x.permute(0, 2, 3, 1)))


def bug_height_and_width_swapped() -> None:
    x = photos()
    smooth = nn.Conv2D(3, 3, 5, padding="same")(x)
    print(nn.mse(smooth.permute(0, 3, 2, 1), x.permute(0, 2, 3, 1)))  # error: shape ShapeError


def ok_skip_connection_not_cropped() -> None:
    x = thumbnails()
    deep = nn.Conv2D(3, 8, 5)(x)
    joined = df.concat(deep, x[:, :, 2:-2, 2:-2], axis=1)
    print(nn.Conv2D(11, 1, 1)(joined))


def bug_skip_connection_not_cropped() -> None:
    x = thumbnails()
    deep = nn.Conv2D(3, 8, 5)(x)
    df.concat(deep, x, axis=1)  # error: shape ShapeError


def ok_channels_after_dense_concat() -> None:
    x = photos()
    grown = df.concat(x, nn.Conv2D(3, 12, 3, padding=1)(x), axis=1)
    print(nn.Conv2D(3 + 12, 12, 1)(grown))


def bug_channels_after_dense_concat() -> None:
    x = photos()
    grown = df.concat(x, nn.Conv2D(3, 12, 3, padding=1)(x), axis=1)
    print(nn.Conv2D(12, 12, 1)(grown))  # error: shape ShapeError


def ok_channel_mean_on_the_trailing_axis() -> None:
    x = thumbnails()
    mean = Tensor1D.new([0.485, 0.456, 0.406])
    print(x - mean[:, None, None].broadcast_like(x))


def bug_channel_mean_on_the_trailing_axis() -> None:
    x = thumbnails()
    mean = Tensor1D.new([0.485, 0.456, 0.406])
    print(x - mean.broadcast_like(x))  # error: shape ShapeError


def ok_filter_in_another_layout() -> None:
    kernel = Tensor4D.randn(5, 5, 3, 8)
    print(thumbnails().conv2d(kernel.permute(3, 2, 0, 1)))


def bug_filter_in_another_layout() -> None:
    kernel = Tensor4D.randn(5, 5, 3, 8)
    print(thumbnails().conv2d(kernel.permute(2, 3, 0, 1)))  # error: shape ShapeError


def ok_depthwise_filter_without_groups() -> None:
    blur = Tensor4D.full(3, 1, 3, 3, value=1 / 9)
    print(photos().conv2d(blur, padding=1, groups=3))


def bug_depthwise_filter_without_groups() -> None:
    blur = Tensor4D.full(3, 1, 3, 3, value=1 / 9)
    print(photos().conv2d(blur, padding=1))  # error: shape ShapeError


def ok_groups_do_not_divide_the_channels() -> None:
    conv = nn.Conv2D(3, 9, 3, groups=3)
    print(conv(photos()))


def bug_groups_do_not_divide_the_channels() -> None:
    nn.Conv2D(3, 8, 3, groups=3)  # error: shape ShapeError


def ok_pooled_over_the_channels() -> None:
    x = nn.Conv2D(3, 16, 3)(thumbnails())
    head = nn.Linear(16, 10)
    print(head(x.mean(axis=(2, 3))))


def bug_pooled_over_the_channels() -> None:
    x = nn.Conv2D(3, 16, 3)(thumbnails())
    head = nn.Linear(16, 10)
    print(head(x.mean(axis=(1, 2))))  # error: shape ShapeError


def ok_generic_block_of_the_wrong_width() -> None:
    model = nn.Sequential(nn.Conv2D(3, 8, 3), Block(8), global_pool, nn.Linear(8, 10))
    print(model(photos()))


def bug_generic_block_of_the_wrong_width() -> None:
    model = nn.Sequential(nn.Conv2D(3, 8, 3), Block(16), global_pool, nn.Linear(16, 10))
    print(model(photos()))  # error: shape ShapeError


def ok_segmentation_classes_not_last() -> None:
    x = photos()
    n, _, height, width = x.shape
    masks = Tensor3D.zeros(n, height, width, dtype=df.I64)
    logits = nn.Conv2D(3, 21, 3, padding=1)(x.trace())
    nn.cross_entropy(logits.permute(0, 2, 3, 1), masks).backward()


def bug_segmentation_classes_not_last() -> None:
    x = photos()
    n, _, height, width = x.shape
    masks = Tensor3D.zeros(n, height, width, dtype=df.I64)
    logits = nn.Conv2D(3, 21, 3, padding=1)(x.trace())
    nn.cross_entropy(logits, masks).backward()  # error: shape ShapeError


def ok_images_of_two_sizes_in_a_batch() -> None:
    large, small = thumbnails()[0], Tensor3D.rand(3, SIDE, SIDE)
    print(df.stack([large[:, 2:30, 2:30], small]))


def bug_images_of_two_sizes_in_a_batch() -> None:
    large, small = thumbnails()[0], Tensor3D.rand(3, SIDE, SIDE)
    print(df.stack([large, small]))  # error: shape ShapeError
