"""ResNet-18 in PyTorch, from timm's weights."""

import torch.nn.functional as F


def their_logits(state, x, training=False):
    def conv(x, name, norm, stride=1):
        weight = state[f"{name}.weight"]
        y = F.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        parts = [state[f"{norm}.{p}"] for p in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(y, *parts, training=training)

    x = F.max_pool2d(conv(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for at in [f"layer{stage}.{block}." for stage in (1, 2, 3, 4) for block in (0, 1)]:
        shrinks = f"{at}downsample.0.weight" in state
        y = conv(x, f"{at}conv1", f"{at}bn1", 2 if shrinks else 1).relu()
        shortcut = conv(x, f"{at}downsample.0", f"{at}downsample.1", 2) if shrinks else x
        x = (conv(y, f"{at}conv2", f"{at}bn2") + shortcut).relu()
    return F.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])
