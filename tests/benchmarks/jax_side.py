"""The workloads in JAX: each whole step under `jax.jit`, with donated state."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tests.benchmarks.workloads import LEARNING_RATE


def _training(model, parameters, batches, weight_decay=0):
    def forward(parameters, x, y):
        scores = jax.nn.log_softmax(model(parameters, x))
        return -jnp.take_along_axis(scores, y[..., None], -1).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        parameters, means, squares, count = state
        loss, grads = jax.value_and_grad(forward)(parameters, x, y)
        count += 1
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        rate, correction = LEARNING_RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
        parameters = jax.tree.map(
            lambda p, m, v: (
                p * (1 - LEARNING_RATE * weight_decay)
                - rate * m / (jnp.sqrt(v * correction) + 1e-8)
            ),
            *(parameters, means, squares),
        )
        return (parameters, means, squares, count), loss

    parameters = jax.tree.map(jnp.array, parameters)
    moments = [jax.tree.map(jnp.zeros_like, parameters) for _ in range(2)]
    state = (parameters, *moments, jnp.zeros(()))
    data = itertools.cycle([(jnp.array(x), jnp.array(y)) for x, y in batches])

    def step():
        nonlocal state
        state, loss = update(state, *next(data))
        return float(loss)

    return step


def perceptron(mode, layers, batches):
    def model(parameters, x):
        for weight, bias in parameters[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        return x @ parameters[-1][0] + parameters[-1][1]

    return _training(model, [(weight.T, bias) for weight, bias in layers], batches)


def convnet(mode, layers, batches):
    """With channels last, which is XLA's own layout."""

    def model(parameters, x):
        for weight, bias in parameters[:-1]:
            layout = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=layout)
            window = (1, 2, 2, 1)
            x = jax.nn.relu(x + bias)
            x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")
        return x.reshape(len(x), -1) @ parameters[-1][0] + parameters[-1][1]

    *convolutions, (weight, bias) = layers
    by_pixel = weight.reshape(len(weight), len(convolutions[-1][0]), -1).T.reshape(-1, len(weight))
    parameters = [(each.transpose(2, 3, 1, 0), offsets) for each, offsets in convolutions]
    batches = [(x.transpose(0, 2, 3, 1), y) for x, y in batches]
    return _training(model, [*parameters, (by_pixel, bias)], batches)


def transformer(mode, sizes, state, batches):
    def model(p, ids):
        def linear(prefix, x):
            return x @ p[prefix + "weight"] + p[prefix + "bias"]

        def norm(prefix, x):
            return jax.nn.standardize(x) * p[prefix + "weight"] + p[prefix + "bias"]

        x = p["tokens.weight"][ids] + p["places.weight"]
        for block in (f"blocks.layers.{n}." for n in range(sizes.blocks)):
            joined = linear(block + "self_attn.in_proj_", norm(block + "norm1.", x))
            heads = jnp.split(joined.reshape(*ids.shape, 3 * sizes.heads, -1), 3, 2)
            mixed = jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape)
            x += linear(block + "self_attn.out_proj.", mixed)
            hidden = linear(block + "linear1.", norm(block + "norm2.", x))
            x += linear(block + "linear2.", jax.nn.gelu(hidden, approximate=False))
        return linear("head.", norm("blocks.norm.", x))

    tables = ("tokens.weight", "places.weight")
    parameters = {name: each if name in tables else each.T for name, each in state.items()}
    return _training(model, parameters, batches, weight_decay=0.01)


def chain(mode, a, b):
    a, b = jnp.array(a), jnp.array(b)

    @jax.jit
    @partial(jax.value_and_grad, argnums=(0, 1))
    def both(a, b):
        return jnp.square(jax.nn.sigmoid(jnp.maximum(jnp.tanh(a * b), b)) - b).mean()

    def step():
        loss, grads = both(a, b)
        return float(loss), *(float(np.asarray(grad)[0, 0]) for grad in grads)

    return step
