"""Attention and a small transformer, generic in batch, length, width and tape."""

import math
from typing import Final, Generic, Literal, NewType, TypeAlias, TypeVar

import numpy as np

import dfpy as df
from dfpy import Tensor1D, Tensor2D, Tensor3D, Tensor4D, nn, optim

Batch = NewType("Batch", int)
Seq = NewType("Seq", int)
Source = NewType("Source", int)
B = TypeVar("B", bound=df.Size)
S = TypeVar("S", bound=df.Size)
W = TypeVar("W", bound=df.Size)
H = TypeVar("H", bound=df.Tape)
WIDTH: Final = 24
HEADS: Final = 4
VOCABULARY: Final = 50

Mask: TypeAlias = Tensor2D[S, S, df.NoneTape, df.Bool]
Rows: TypeAlias = Tensor2D[df.Mul[B, S], W, H]


def tokens() -> Tensor2D[Batch, Seq, df.NoneTape, df.I64]:
    return Tensor2D.ones(Batch(3), Seq(7), dtype=df.I64)


def states() -> Tensor3D[Batch, Seq, Literal[24]]:
    return Tensor3D.randn(Batch(3), Seq(7), WIDTH)


def memory() -> Tensor3D[Batch, Source, Literal[24]]:
    return Tensor3D.randn(Batch(3), Source(11), WIDTH)


def causal_mask(length: S) -> Mask[S]:
    return Tensor2D.new(np.tri(length), shape=(length, length)).gt(0)


def as_rows(x: Tensor3D[B, S, W, H]) -> Rows[B, S, W, H]:
    b, s, w = x.shape
    return x.reshape(b * s, w)


class LayerNorm(nn.Module, Generic[W]):
    def __init__(self, width: W) -> None:
        self.gain = nn.parameter(Tensor1D.ones(width))

    def __call__(self, x: Tensor3D[B, S, W, H]) -> Tensor3D[B, S, W, H]:
        mean = x.fork().mean(axis=-1, keepdims=True).broadcast_like(x)
        spread = (x.fork().var(axis=-1, keepdims=True) + 1e-5).sqrt().broadcast_like(x)
        return (x - mean.ref) / spread.ref * self.gain.broadcast_like(x)


class Attention(nn.Module, Generic[W]):
    def __init__(self, width: W, heads: int) -> None:
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def __call__(
        self, x: Tensor3D[B, S, W, H], mask: Mask[S] | None = None
    ) -> Tensor3D[B, S, W, H]:
        b, s, w = x.shape
        q, k, v = self.qkv(x).chunk(3, axis=-1)
        q = q.reshape(b, s, self.heads, w // self.heads).permute(0, 2, 1, 3)
        k = k.reshape(b, s, self.heads, -1).permute(0, 2, 3, 1)
        v = v.reshape(b, s, self.heads, -1).permute(0, 2, 1, 3)
        scores = q @ k.ref / math.sqrt(w // self.heads)
        if mask is not None:
            scores = scores.where(mask.broadcast_like(scores), -math.inf)
        mixed = scores.softmax(axis=-1) @ v.ref
        return self.out(mixed.permute(0, 2, 1, 3).reshape(b, s, w))


class Block(nn.Module, Generic[W]):
    def __init__(self, width: W, heads: int) -> None:
        self.norm = LayerNorm(width)
        self.attention = Attention(width, heads)
        self.feed_forward = nn.Residual(
            nn.Sequential(
                LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.ReLU(),
                nn.Linear(width * 4, width),
            )
        )

    def __call__(self, x: Tensor3D[B, S, W, H]) -> Tensor3D[B, S, W, H]:
        x = self.attention(self.norm(x.fork()), causal_mask(x.shape[1])) + x.ref
        return self.feed_forward(x)


class Transformer(nn.Module, Generic[W]):
    def __init__(self, width: W, depth: int) -> None:
        self.embed = nn.Embedding(VOCABULARY, width)
        self.positions = nn.parameter(Tensor2D.randn(64, width))
        self.blocks = [Block(width, HEADS) for _ in range(depth)]

    def __call__(self, ids: Tensor2D[B, S, H, df.I64]) -> Tensor3D[B, S, Literal[50], H]:
        x = self.embed(ids)
        x = x + self.positions[: ids.shape[1]].broadcast_like(x)
        for block in self.blocks:
            x = block(x)
        return x @ self.embed.weight.T


def ok_language_model() -> None:
    model, ids = Transformer(WIDTH, depth=2), tokens()
    loss = nn.cross_entropy(as_rows(model(ids.trace())), ids.flatten())
    optim.Adam(model).update(loss.backward(wrt=model))
    print(nn.cross_entropy(model(ids[:, :-1]), ids[:, 1:]).item())


def ok_keys_not_transposed() -> None:
    q, k = states(), memory()
    print(q @ k.permute(0, 2, 1))


def bug_keys_not_transposed() -> None:
    q, k = states(), memory()
    print(q @ k)  # error: shape ShapeError


def ok_values_from_the_queries() -> None:
    q, k = states(), memory()
    weights = (q @ k.permute(0, 2, 1)).softmax(axis=-1)
    print(weights @ k)


def bug_values_from_the_queries() -> None:
    q, k = states(), memory()
    weights = (q @ k.permute(0, 2, 1)).softmax(axis=-1)
    print(weights @ q)  # error: shape ShapeError


def ok_every_axis_of_the_keys_reversed() -> None:
    q, k = states(), states()
    print(q @ k.permute(0, 2, 1))


def bug_every_axis_of_the_keys_reversed() -> None:
    q, k = states(), states()
    print(q @ k.permute(2, 1, 0))  # error: shape ShapeError


def ok_causal_mask_in_cross_attention() -> None:
    q, k = states(), memory()
    scores = q @ q.permute(0, 2, 1)
    mask = causal_mask(q.shape[1])
    print(scores.where(mask.broadcast_like(scores), -1e9), k)


def bug_causal_mask_in_cross_attention() -> None:
    q, k = states(), memory()
    scores = q @ k.permute(0, 2, 1)
    mask = causal_mask(q.shape[1])
    print(scores.where(mask.broadcast_like(scores), -1e9))  # error: shape ShapeError


def ok_padding_mask_without_a_query_axis() -> None:
    x, present = states(), tokens().ne(0)
    scores = x @ x.permute(0, 2, 1)
    print(scores.where(present[:, None, :].broadcast_like(scores), -1e9))


def bug_padding_mask_without_a_query_axis() -> None:
    x, present = states(), tokens().ne(0)
    scores = x @ x.permute(0, 2, 1)
    print(scores.where(present.broadcast_like(scores), -1e9))  # error: shape ShapeError


def ok_heads_do_not_divide_the_width() -> None:
    x = states()
    b, s, _ = x.shape
    print(x.reshape(b, s, HEADS, WIDTH // HEADS))


def bug_heads_do_not_divide_the_width() -> None:
    x = states()
    b, s, _ = x.shape
    print(x.reshape(b, s, 5, WIDTH // 5))  # error: shape ShapeError


def ok_heads_not_moved_forward() -> None:
    b, s = tokens().shape
    q = states().reshape(b, s, HEADS, -1)
    k = states().reshape(b, s, HEADS, -1).permute(0, 2, 3, 1)
    print(q.permute(0, 2, 1, 3) @ k)


def bug_heads_not_moved_forward() -> None:
    b, s = tokens().shape
    q = states().reshape(b, s, HEADS, -1)
    k = states().reshape(b, s, HEADS, -1).permute(0, 2, 3, 1)
    print(q @ k)  # error: shape ShapeError


def ok_heads_not_merged() -> None:
    mixed = Tensor4D.randn(Batch(3), HEADS, Seq(7), WIDTH // HEADS)
    out = nn.Linear(WIDTH, WIDTH)
    print(out(mixed.permute(0, 2, 1, 3).flatten(2)))


def bug_heads_not_merged() -> None:
    mixed = Tensor4D.randn(Batch(3), HEADS, Seq(7), WIDTH // HEADS)
    out = nn.Linear(WIDTH, WIDTH)
    print(out(mixed.permute(0, 2, 1, 3)))  # error: shape ShapeError


def ok_fused_projection_too_narrow() -> None:
    x = states()
    q, k, v = nn.Linear(WIDTH, 3 * WIDTH)(x).chunk(3, axis=-1)
    print((q @ k.permute(0, 2, 1)).softmax(axis=-1) @ v + x)


def bug_fused_projection_too_narrow() -> None:
    x = states()
    q, k, v = nn.Linear(WIDTH, WIDTH)(x).chunk(3, axis=-1)
    print((q @ k.permute(0, 2, 1)).softmax(axis=-1) @ v + x)  # error: shape ShapeError


def ok_split_sizes_do_not_add_up() -> None:
    fused = nn.Linear(WIDTH, WIDTH + 16)(states())
    print(fused.split([WIDTH, 8, 8], axis=2))


def bug_split_sizes_do_not_add_up() -> None:
    fused = nn.Linear(WIDTH, WIDTH + 16)(states())
    print(fused.split([WIDTH, WIDTH, WIDTH], axis=2))  # error: shape ShapeError


def ok_batch_and_sequence_swapped() -> None:
    x = states()
    time_major = x.permute(1, 0, 2)
    print(Block(WIDTH, HEADS)(time_major.permute(1, 0, 2)) + x)


def bug_batch_and_sequence_swapped() -> None:
    x = states()
    time_major = x.permute(1, 0, 2)
    print(Block(WIDTH, HEADS)(time_major) + x)  # error: shape ShapeError


def ok_positions_along_the_batch() -> None:
    x = states()
    positions = Tensor2D.randn(x.shape[1], WIDTH)
    print(x + positions.broadcast_like(x))


def bug_positions_along_the_batch() -> None:
    x = states()
    positions = Tensor2D.randn(x.shape[0], WIDTH)
    print(x + positions.broadcast_like(x))  # error: shape ShapeError


def ok_feed_forward_not_projected_back() -> None:
    widen = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU())
    block = nn.Residual(nn.Sequential(widen, nn.Linear(4 * WIDTH, WIDTH)))
    print(block(states()))


def bug_feed_forward_not_projected_back() -> None:
    widen = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU())
    block = nn.Residual(widen)
    print(block(states()))  # error: shape ShapeError


def ok_products_of_sizes_commute() -> None:
    x, ids = states(), tokens()
    b, s, _ = x.shape
    logits = nn.Linear(WIDTH, VOCABULARY)(x.reshape(s * b, WIDTH))
    print(nn.cross_entropy(logits, ids.reshape(b * s)))


def bug_products_of_sizes_commute() -> None:
    x, ids = states(), tokens()
    b, s, _ = x.shape
    logits = nn.Linear(WIDTH, VOCABULARY)(x.reshape(s * b, WIDTH))
    print(nn.cross_entropy(logits, ids[:, -1]))  # error: shape ShapeError


def ok_rows_of_another_sequence() -> None:
    rows: Rows[Seq, Batch, Literal[24], df.NoneTape] = as_rows(states())
    print(rows)


def bug_rows_of_another_sequence() -> None:
    rows: Rows[Batch, Seq, Literal[24], df.NoneTape] = as_rows(memory())  # error: arg-type
    print(rows)


def ok_rows_restored_with_the_wrong_length() -> None:
    x, source = states(), memory()
    rows = as_rows(source)
    print(rows.reshape(x.shape[0], source.shape[1], WIDTH))


def bug_rows_restored_with_the_wrong_length() -> None:
    x, source = states(), memory()
    rows = as_rows(source)
    print(rows.reshape(x.shape[0], x.shape[1], WIDTH))  # error: shape ShapeError


def ok_targets_shifted_but_not_the_inputs() -> None:
    ids = Tensor2D.ones(Batch(3), 16, dtype=df.I64)
    model = Transformer(WIDTH, depth=1)
    print(nn.cross_entropy(model(ids[:, :-1]), ids[:, 1:]))


def bug_targets_shifted_but_not_the_inputs() -> None:
    ids = Tensor2D.ones(Batch(3), 16, dtype=df.I64)
    model = Transformer(WIDTH, depth=1)
    print(nn.cross_entropy(model(ids), ids[:, 1:]))  # error: shape ShapeError


def ok_classes_second_as_in_pytorch() -> None:
    ids = tokens()
    logits = Transformer(WIDTH, depth=1)(ids)
    print(nn.cross_entropy(logits, ids))


def bug_classes_second_as_in_pytorch() -> None:
    ids = tokens()
    logits = Transformer(WIDTH, depth=1)(ids)
    print(nn.cross_entropy(logits.permute(0, 2, 1), ids))  # error: shape ShapeError


def ok_tied_weights_not_transposed() -> None:
    embed = nn.Embedding(VOCABULARY, WIDTH)
    print(embed(tokens()) @ embed.weight.T)


def bug_tied_weights_not_transposed() -> None:
    embed = nn.Embedding(VOCABULARY, WIDTH)
    print(embed(tokens()) @ embed.weight)  # error: shape ShapeError


def ok_class_token_without_a_batch() -> None:
    x = states()
    first = nn.parameter(Tensor2D.zeros(1, WIDTH))
    print(df.concat(first.broadcast(x.shape[0], axis=0), x, axis=1))


def bug_class_token_without_a_batch() -> None:
    x = states()
    first = nn.parameter(Tensor2D.zeros(1, WIDTH))
    print(df.concat(first[None], x, axis=1))  # error: shape ShapeError


def ok_block_of_another_width() -> None:
    embed = nn.Embedding(VOCABULARY, WIDTH)
    print(Block(WIDTH, HEADS)(embed(tokens())))


def bug_block_of_another_width() -> None:
    embed = nn.Embedding(VOCABULARY, WIDTH)
    print(Block(32, HEADS)(embed(tokens())))  # error: arg-type ShapeError
