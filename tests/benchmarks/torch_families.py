"""The model families in PyTorch: eager, compiled, or under autocast."""

import itertools

import torch
from torch import nn
from torch.nn import functional

from tests.benchmarks import torch_side
from tests.benchmarks.families import first_value
from tests.benchmarks.workloads import LEARNING_RATE


class Normed(nn.Module):
    def __init__(self, inputs, outputs, kernel, stride=1, groups=1):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x):
        return self.norm(self.conv(x))


class Basic(nn.Module):
    def __init__(self, sizes, inputs, outputs, stride):
        super().__init__()
        self.first = Normed(inputs, outputs, 3, stride)
        self.second = Normed(outputs, outputs, 3)
        self.shortcut = Normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class Inverted(nn.Module):
    def __init__(self, sizes, inputs, outputs, stride):
        super().__init__()
        inner = inputs * sizes.expansion
        self.expand = Normed(inputs, inner, 1)
        self.depthwise = Normed(inner, inner, 3, stride, inner)
        self.project = Normed(inner, outputs, 1)
        self.act = nn.ReLU6(inplace=True)
        self.adds = stride == 1

    def forward(self, x):
        y = self.project(self.act(self.depthwise(self.act(self.expand(x)))))
        return y + x if self.adds else y


class Residual(nn.Module):
    block = Basic

    def __init__(self, sizes):
        super().__init__()
        self.stem = Normed(3, sizes.widths[0], 3)
        self.blocks = nn.Sequential(*[self.block(sizes, *each) for each in sizes.blocks()])
        self.head = nn.Linear(sizes.widths[-1], sizes.classes)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x).relu_()).mean((2, 3)))


class Mobile(Residual):
    block = Inverted


class Level(nn.Module):
    def __init__(self, sizes, inputs, outputs):
        super().__init__()
        self.norm1 = nn.GroupNorm(sizes.groups, inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm2 = nn.GroupNorm(sizes.groups, outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, x):
        return self.conv2(functional.silu(self.norm2(self.conv1(functional.silu(self.norm1(x))))))


class UNet(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        width = sizes.width
        self.stem = nn.Conv2d(3, width, 3, padding=1)
        self.upper = Level(sizes, width, width)
        self.down = nn.Conv2d(width, 2 * width, 3, stride=2, padding=1)
        self.lower = Level(sizes, 2 * width, 2 * width)
        self.up = nn.Upsample(scale_factor=2)
        self.joined = Level(sizes, 3 * width, width)
        self.head = nn.Conv2d(width, sizes.classes, 1)

    def forward(self, x):
        x = self.stem(x)
        skip = self.upper(x) + x
        y = self.down(skip)
        y = self.up(self.lower(y) + y)
        return self.head(self.joined(torch.cat([y, skip], 1))).permute(0, 2, 3, 1)


class Block(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        width, self.heads, self.is_causal = sizes.width, sizes.heads, sizes.is_causal
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def attend(self, x):
        batch, length, width = x.shape
        qkv = self.qkv(x).view(batch, length, 3, self.heads, width // self.heads)
        q, k, v = (each.transpose(1, 2) for each in qkv.unbind(2))
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=self.is_causal)
        return self.out(y.transpose(1, 2).reshape(batch, length, width))

    def forward(self, x):
        if self.is_causal:
            x = self.attend(self.norm1(x)) + x
            return self.down(functional.gelu(self.up(self.norm2(x)))) + x
        x = self.norm1(self.attend(x) + x)
        return self.norm2(self.down(functional.gelu(self.up(x))) + x)


class Decoder(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.places = nn.Embedding(sizes.length, sizes.width)
        self.blocks = nn.Sequential(*[Block(sizes) for _ in range(sizes.blocks)])
        self.norm = nn.LayerNorm(sizes.width)
        self.head = nn.Linear(sizes.width, sizes.vocabulary) if sizes.is_causal else nn.Identity()

    def forward(self, ids):
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.places.weight)))


Encoder = Decoder


class Recurrent(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.lstm = nn.LSTM(sizes.width, sizes.width, 2, batch_first=True)
        self.head = nn.Linear(sizes.width, sizes.vocabulary)

    def forward(self, ids):
        return self.head(self.lstm(self.tokens(ids))[0])


class Table(nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.tokens = nn.Embedding(sizes.vocabulary, sizes.width)
        self.head = nn.Linear(sizes.width, sizes.classes)

    def forward(self, ids):
        return self.head(self.tokens(ids).mean(1))


def model_of(sizes):
    model = globals()[type(sizes).__name__](sizes)
    for name, tensor in model.state_dict().items():
        if tensor.ndim:
            tensor.copy_(torch.from_numpy(first_value(name, tensor.shape)))
    return model.train(sizes.trains)


def _laid_out(tensor, layout):
    return tensor.contiguous(memory_format=layout) if tensor.ndim == 4 else tensor


def step_of(mode, sizes, batches):
    device = torch_side.DEVICE
    # The faster one: on a GPU, channels come last only for tensor cores.
    is_last = device == "cpu" or "autocast" in mode
    layout = torch.channels_last if is_last else torch.contiguous_format
    model = model_of(sizes).to(device, memory_format=layout)
    data = itertools.cycle(
        [[_laid_out(torch.tensor(x, device=device), layout) for x in batch] for batch in batches]
    )
    autocast = torch.autocast(torch.device(device).type, torch.bfloat16, "autocast" in mode)

    def forward(x, y):
        if not sizes.trains:
            return model(x).float().square().mean()
        return functional.cross_entropy(model(x).flatten(0, -2), y.flatten())

    if "compile" in mode:  # freezing folds batch norm and packs the weights
        torch.compiler.reset()  # or after eight models it would stop compiling
        forward = torch.compile(forward, options={"freezing": not sizes.trains})
    if not sizes.trains:
        if "autocast" in mode:  # it keeps its bfloat16 weights for as long as it is entered
            autocast.__enter__()
        inference = torch.no_grad if "autocast" in mode else torch.inference_mode
        return inference()(lambda: forward(*next(data)).item())
    opt = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)

    def step():
        with autocast:
            loss = forward(*next(data))
        loss.backward()
        opt.step()
        opt.zero_grad()
        return loss.item()

    return step
