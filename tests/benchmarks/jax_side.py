"""The workloads in JAX: each whole step under `jax.jit`, with donated state."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from tests.benchmarks.workloads import LEARNING_RATE


def perceptron(mode, layers, batches):
    def forward(parameters, x, y):
        for weight, bias in parameters[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        scores = jax.nn.log_softmax(x @ parameters[-1][0] + parameters[-1][1])
        return -jnp.take_along_axis(scores, y[:, None], 1).mean()

    @partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        parameters, means, squares, count = state
        loss, grads = jax.value_and_grad(forward)(parameters, x, y)
        count += 1
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        rate, correction = LEARNING_RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
        parameters = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v * correction) + 1e-8),
            *(parameters, means, squares),
        )
        return (parameters, means, squares, count), loss

    parameters = [(jnp.array(weight.T), jnp.array(bias)) for weight, bias in layers]
    moments = [jax.tree.map(jnp.zeros_like, parameters) for _ in range(2)]
    state = (parameters, *moments, jnp.zeros(()))
    data = itertools.cycle([(jnp.array(x), jnp.array(y)) for x, y in batches])

    def step():
        nonlocal state
        state, loss = update(state, *next(data))
        return float(loss)

    return step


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
