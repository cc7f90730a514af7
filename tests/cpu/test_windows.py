"""The convolution and pooling kernels against the plain device, over their blocks' boundaries."""

import numpy as np
import pytest

from dfpy._devices import CPU
from dfpy._shapes.windows import read_window
from tests.helpers import PLAIN, tensor


def assert_convolutions_agree(rng, shape, channels, window, groups, dtype):
    """Small integers make every sum exact, in any order."""

    def draw(*sizes):
        return rng.integers(-3, 4, sizes).astype(dtype)

    images, outputs = draw(*shape), draw(shape[0], channels, *window.grid(shape))
    weight = draw(channels, shape[1] // groups, *window.kernel)
    for name, arguments in {
        "convolve": (images, weight, draw(channels), window, groups),
        "convolve_to_images": (outputs, weight, draw(shape[1]), window, groups, shape),
        "convolve_to_weight": (images, outputs, window, groups),
    }.items():
        found, expected = (getattr(device, name)(*arguments) for device in (CPU, PLAIN))
        np.testing.assert_array_equal(found, expected, f"{name} {shape} {channels} {window}")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_convolutions_of_random_sizes_are_exact(dtype, rng):
    for _ in range(150):
        groups = int(rng.choice([1, 1, 2, 5]))
        takes, gives = (groups * rng.choice([1, 1, 2, 4, 5, 8, 9, 17, 33, 65], 2)).tolist()
        kernel, stride, dilation = (rng.integers(1, top, 2).tolist() for top in (5, 4, 4))
        window = read_window("test", kernel, stride, rng.integers(0, 5, 4).tolist(), dilation)
        shape = (int(rng.integers(1, 4)), takes, *rng.integers(1, 20, 2).tolist())
        if min(window.grid(shape)) > 0:
            assert_convolutions_agree(rng, shape, gives, window, groups, dtype)


@pytest.mark.parametrize(
    ("shape", "channels", "kernel", "stride", "groups"),
    [
        ((5, 3, 41, 37), 9, 3, 1, 1),  # several blocks of rows, and a weight in parts
        ((2, 130, 9, 9), 70, 3, 1, 1),  # several blocks of depth and of columns
        ((3, 2, 70, 67), 2, 3, 1, 2),  # several runs down an image
        ((2, 2, 3, 4500), 2, 3, 2, 2),  # several runs along a line
        ((2, 40, 9, 9), 2, 3, 1, 1),  # several blocks of taps
        ((2, 3, 32, 32), 24, 8, 8, 1),
    ],
)
def test_large_convolutions_are_exact(shape, channels, kernel, stride, groups, rng):
    window = read_window("test", kernel, stride, 1)
    assert_convolutions_agree(rng, shape, channels, window, groups, np.float32)


@pytest.mark.parametrize("channels", [1, 16])
def test_an_infinite_pixel_reaches_only_the_taps_that_meet_it(channels, device):
    image = np.ones((1, 1, 20, 20))
    image[..., 5, 0] = np.inf
    weight = tensor(np.ones((channels, 1, 3, 3)), device=device)
    found = tensor(image, device=device).trace().conv2d(weight).sum().backward()[weight].numpy()
    np.testing.assert_array_equal(found, np.broadcast_to([np.inf, 324, 324], found.shape))


@pytest.mark.parametrize("sign", [1, -1])
def test_winners_among_ties_and_values_that_are_not_finite(sign, rng):
    values = np.array([-np.inf, -1, -0.0, 0, 1, np.inf, np.nan], np.float32)
    for _ in range(40):
        kernel = rng.integers(1, 5, 2)
        padding = rng.integers(0, kernel.repeat(2)).tolist()
        window = read_window("test", kernel.tolist(), rng.integers(1, 4, 2).tolist(), padding)
        images = rng.choice(rng.choice(values, 3), (2, *rng.integers(4, 12, 3)))
        found, expected = (device.pool_winners(images, window, sign) for device in (CPU, PLAIN))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["global_max_pool2d", "global_min_pool2d"])
def test_in_global_pooling_the_first_winner_takes_the_gradient(name, device):
    x = tensor(np.ones((2, 9, 9)), device=device)
    found = getattr(x.trace(), name)().sum().backward()[x].numpy()
    assert found[:, 0, 0].tolist() == [1, 1]
    assert found.sum() == 2


def test_resampling_keeps_extreme_values_to_themselves(device):
    image = np.full((1, 10, 10), 3e38, np.float32)
    image[0, 9, 9] = np.inf
    x = tensor(image, device=device)
    assert np.isinf(x.avg_pool2d(2).numpy()).sum() == 1
    np.testing.assert_array_equal(x.upsample(size=10, mode="bilinear").numpy(), image)
