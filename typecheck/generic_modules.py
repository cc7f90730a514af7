"""Users' own layers, containers and helpers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Generic, Literal, NewType, TypeAlias, TypeVar

import dfpy as df
from dfpy import Tensor, Tensor0D, Tensor1D, Tensor2D, Tensor3D, nn, optim

Batch = NewType("Batch", int)
B = TypeVar("B", bound=df.Size)
In = TypeVar("In", bound=df.Size)
Out = TypeVar("Out", bound=df.Size)
H = TypeVar("H", bound=df.Tape)
E = TypeVar("E", bound=df.Float)
Shape = TypeVar("Shape", bound=tuple[int, ...])
T = TypeVar("T", bound=Tensor[Any, df.Tape, Any])

Features: TypeAlias = Tensor2D[B, Literal[12], H]


def batch() -> Features[Batch, df.NoneTape]:
    return Tensor2D.randn(Batch(5), 12)


def swish(x: T) -> T:
    return df.mul(x.fork().sigmoid(), x.ref)


def softplus(x: T) -> T:
    return (x.exp() + 1).log()


def mean_error(
    prediction: Tensor[Shape, H, E], target: Tensor[Shape, df.NoneTape, E]
) -> Tensor0D[H, E]:
    return (prediction - target).abs().mean()


def halves(
    x: Tensor2D[B, df.Mul[Literal[2], Out], H], width: Out
) -> Tensor3D[B, Literal[2], Out, H]:
    return x.reshape(x.shape[0], 2, width)


class MLP(nn.Module, Generic[In, Out]):
    def __init__(self, inputs: In, outputs: Out, hidden: int = 32, depth: int = 2) -> None:
        self.first = nn.Linear(inputs, hidden)
        self.middle = [nn.Linear(hidden, hidden) for _ in range(depth)]
        self.last = nn.Linear(hidden, outputs)

    def __call__(self, x: Tensor2D[B, In, H]) -> Tensor2D[B, Out, H]:
        x = self.first(x)
        for layer in self.middle:
            x = swish(layer(x))
        return self.last(x)


@dataclass
class Scale(nn.Module, Generic[In]):
    gain: Tensor1D[In]

    def __call__(self, x: Tensor2D[B, In, H]) -> Tensor2D[B, In, H]:
        return x * self.gain.broadcast_like(x)


@dataclass
class VAE(nn.Module):
    encoder: nn.Linear[Literal[12], Literal[6]] = field(default_factory=lambda: nn.Linear(12, 6))
    decoder: MLP[Literal[3], Literal[12]] = field(default_factory=lambda: MLP(3, 12))

    def loss(self, x: Features[B, H]) -> Tensor0D[H]:
        mean, log_variance = self.encoder(x.fork()).chunk(2, axis=1)
        noise = Tensor2D.randn(*mean.shape)
        z = (0.5 * log_variance.fork()).exp() * noise + mean.ref
        divergence = log_variance.fork().exp() + mean.square().ref - 1 - log_variance.ref
        return nn.mse(self.decoder(z), x.detach()) + (0.5 * divergence.sum(axis=1).mean()).ref


class Head(nn.Sequential[nn.Linear[Literal[12], Literal[4]], nn.ReLU]):
    def __init__(self) -> None:
        super().__init__(nn.Linear(12, 4), nn.ReLU())


class Stack(nn.Sequential):
    def __init__(self, *widths: int) -> None:
        super().__init__(*(nn.Linear(a, b) for a, b in pairwise(widths)))


class Tower(nn.Module):
    def __init__(self, depth: int) -> None:
        self.layers: list[nn.Module] = []
        for _ in range(depth):
            self.layers += [nn.Linear(12, 12), nn.ReLU()]
        self.head: nn.Sequential = nn.Sequential(nn.Linear(12, 7), nn.Tanh(), nn.Linear(7, 2))

    def __call__(self, x: Features[B, H]) -> Tensor2D[B, Literal[2], H]:
        for layer in self.layers:
            x = layer(x)
        return self.head(x).tanh()


class Widen(nn.Module, Generic[In]):
    def __init__(self, width: In) -> None:
        self.up = nn.Linear(width, 2 * width)


class Ported(nn.Module):
    def forward(self, x: Features[B, H]) -> Features[B, H]:
        return x.relu()


def ok_layers_known_only_as_modules() -> None:
    model = Tower(depth=2)
    optim.SGD(model).update(model(batch().trace()).mean().backward(wrt=model))


def ok_training_any_module() -> None:
    def fit(model: nn.Module, x: Features[B, df.NoneTape]) -> Tensor2D[B, Literal[2]]:
        loss = (0.5 * model(x.trace())).square().mean()
        optim.SGD(model).update(loss.backward(wrt=model))
        return 2 * model(x).detach().astype(df.F32)

    print(fit(MLP(12, 2), batch()))


def ok_lambda_in_sequential() -> None:
    model = nn.Sequential(nn.Linear(12, 7), lambda x: x * 2, nn.Linear(7, 2))
    scores: Tensor2D[Batch, Literal[2]] = model(batch())
    print(scores)


def ok_tuple_of_layers_in_a_loop() -> None:
    x = batch()
    for layer in (nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 2)):
        x = layer(x)
    print(x @ Tensor1D.ones(2))


def ok_product_in_an_attribute() -> None:
    bias: Tensor1D[Literal[24]] = Widen(12).up.bias
    print(bias)


def ok_variational_autoencoder() -> None:
    model = VAE()
    optim.Adam(model).update(model.loss(batch().trace()).backward(wrt=model))
    print(model.loss(batch()).item())


def ok_layers_gathered_in_a_list() -> None:
    layers: list[Callable[..., Any]] = []
    for inputs, outputs in pairwise([12, 8, 2]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    model = nn.Sequential(*layers)
    model(batch().trace()).mean().backward(wrt=model)
    Stack(12, 8, 2)(batch().trace()).mean().backward()


def ok_unannotated_list_of_layers() -> None:
    layers = [nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 2)]
    nn.Sequential(*layers)(batch().trace()).mean().backward()


def ok_layers_of_differing_widths_in_a_loop() -> None:
    x = batch().trace()
    for layer in [nn.Linear(12, 8), nn.Linear(8, 4), nn.Linear(4, 2)]:
        x = layer(x).relu()
    x.mean().backward()


def ok_repeated_blocks() -> None:
    blocks = [nn.Residual(MLP(12, 12)) for _ in range(3)]
    model = nn.Sequential(nn.Linear(12, 12), *blocks, nn.Linear(12, 2))
    nn.mse(model(batch().trace()), Tensor2D.zeros(Batch(5), 2)).backward()


def ok_optional_layer_and_running_total() -> None:
    total: Tensor1D[Literal[2]] | None = None
    heads = {"a": nn.Linear(12, 2), "b": nn.Linear(12, 2)}
    for name, head in heads.items():
        activation = nn.ReLU() if name == "a" else nn.Tanh()
        mean = activation(head(batch())).mean(axis=0)
        total = mean if total is None else total + mean
    assert total is not None
    print(total.tolist())


def ok_manual_descent() -> None:
    model = MLP(12, 1)
    grads = softplus(model(batch().trace())).mean().backward(wrt=model)
    for weight in model.parameters():
        weight.assign(weight - 0.1 * grads[weight])
    print(sum(weight.square().sum().item() for weight in model.parameters()))


def ok_product_in_a_parameter() -> None:
    print(halves(batch(), 6).sum(axis=1) @ Tensor1D.ones(6))


def ok_any_module_without_a_tape() -> None:
    models: list[nn.Module] = [MLP(12, 2), nn.Linear(12, 2)]
    for model in models:
        model(batch().trace()).mean().backward()


def bug_any_module_without_a_tape() -> None:
    models: list[nn.Module] = [MLP(12, 2), nn.Linear(12, 2)]
    for model in models:
        model(batch()).mean().backward()  # error: tape OperandError


def ok_forward_in_place_of_call() -> None:
    print(Ported().forward(batch()))


def bug_forward_in_place_of_call() -> None:
    print(Ported()(batch()))  # error: operator


def ok_own_layer_in_sequential() -> None:
    model = nn.Sequential(MLP(12, 7), softplus, Scale(Tensor1D.ones(7)))
    print(model(batch()))


def bug_own_layer_in_sequential() -> None:
    model = nn.Sequential(MLP(12, 7), softplus, Scale(Tensor1D.ones(12)))
    print(model(batch()))  # error: shape ShapeError


def ok_nested_containers() -> None:
    encoder = nn.Sequential(nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 3))
    decoder = nn.Sequential(nn.Linear(3, 8), nn.Residual(nn.Linear(8, 8)), nn.Linear(8, 12))
    print(nn.Sequential(encoder, decoder)(batch()))


def bug_nested_containers() -> None:
    encoder = nn.Sequential(nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 3))
    decoder = nn.Sequential(nn.Linear(3, 8), nn.Residual(nn.Linear(8, 8)), nn.Linear(8, 12))
    print(nn.Sequential(decoder, encoder)(batch()))  # error: shape ShapeError


def ok_residual_around_an_own_layer() -> None:
    print(nn.Residual(MLP(12, 12))(batch()))


def bug_residual_around_an_own_layer() -> None:
    print(nn.Residual(MLP(12, 7))(batch()))  # error: shape ShapeError


def ok_subclass_of_sequential() -> None:
    print(nn.Linear(4, 1)(Head()(batch())))


def bug_subclass_of_sequential() -> None:
    print(nn.Linear(12, 1)(Head()(batch())))  # error: shape ShapeError


def ok_unpacked_tuple_of_layers() -> None:
    body = (nn.Linear(12, 8), nn.ReLU())
    print(nn.Sequential(*body, nn.Linear(8, 2))(batch()))


def bug_unpacked_tuple_of_layers() -> None:
    body = (nn.Linear(12, 8), nn.ReLU())
    print(nn.Sequential(*body, nn.Linear(12, 2))(batch()))  # error: shape ShapeError


def ok_activation_class_for_an_instance() -> None:
    print(nn.Sequential(nn.Linear(12, 8), nn.ReLU())(batch()))


def bug_activation_class_for_an_instance() -> None:
    print(nn.Sequential(nn.Linear(12, 8), nn.ReLU)(batch()))  # error: arg-type OperandError


def ok_list_for_separate_layers() -> None:
    layers = [nn.Linear(12, 12) for _ in range(2)]
    print(nn.Sequential(*layers)(batch()))


def bug_list_for_separate_layers() -> None:
    layers = [nn.Linear(12, 12) for _ in range(2)]
    print(nn.Sequential(layers)(batch()))  # error: arg-type OperandError


def ok_rank_generic_loss() -> None:
    x, y = batch(), Tensor2D.zeros(Batch(5), 2)
    print(mean_error(MLP(12, 2)(x), y))


def bug_rank_generic_loss() -> None:
    x, y = batch(), Tensor2D.zeros(Batch(5), 2)
    print(mean_error(MLP(12, 3)(x), y))  # error: misc ShapeError


def ok_dataclass_field_of_another_width() -> None:
    print(VAE(encoder=nn.Linear(12, 6)).loss(batch()))


def bug_dataclass_field_of_another_width() -> None:
    print(VAE(encoder=nn.Linear(12, 3)).loss(batch()))  # error: arg-type ShapeError


def ok_last_layer_left_out() -> None:
    first, last = nn.Linear(12, 8), nn.Linear(8, 2)
    logits: Tensor2D[Batch, Literal[2]] = last(first(batch()).relu())
    print(logits, last)


def bug_last_layer_left_out() -> None:
    first, last = nn.Linear(12, 8), nn.Linear(8, 2)
    logits: Tensor2D[Batch, Literal[2]] = first(batch()).relu()  # error: assignment
    print(logits, last)


def ok_generic_function_assumes_a_batch_size() -> None:
    def with_noise(x: Features[B, H]) -> Features[B, H]:
        return df.add(x, Tensor2D.randn(x.shape[0], 12))

    print(with_noise(batch()))


def bug_generic_function_assumes_a_batch_size() -> None:
    def with_noise(x: Features[B, H]) -> Features[B, H]:
        return df.add(x, Tensor2D.randn(32, 12))  # error: shape ShapeError

    print(with_noise(batch()))


def ok_generic_sizes_confused() -> None:
    def project(x: Tensor2D[B, In], w: Tensor2D[Out, In]) -> Tensor2D[B, Out]:
        return x @ w.T

    print(project(batch(), Tensor2D.randn(3, 12)))


def bug_generic_sizes_confused() -> None:
    def project(x: Tensor2D[B, In], w: Tensor2D[Out, In]) -> Tensor2D[B, Out]:
        return x @ w  # error: shape ShapeError

    print(project(batch(), Tensor2D.randn(3, 12)))
