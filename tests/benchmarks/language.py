"""SmolLM2's workloads: the example in dfpy, beside transformers. Each side is imported alone."""

import importlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

PARAMETERS = 134_515_008
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAST, LONGEST = 64, 192  # the tokens before the first that is decoded, and the last
RANK = 8


def example(name):
    sys.path.append(str(Path(__file__).parents[2] / "docs" / "examples"))
    return importlib.import_module(name)


def folder():
    from huggingface_hub import hf_hub_download

    hf_hub_download(REPOSITORY, "config.json")
    return Path(hf_hub_download(REPOSITORY, "model.safetensors")).parent


@dataclass(frozen=True)
class Language:
    """`task` is "decode" for one more token, "prefill", "lora" for a step of AdamW, or "load"."""

    task: str
    dtype: str
    shape: tuple[int, int] = (1, PAST)

    @property
    def megabytes(self):
        return PARAMETERS * (4 if self.dtype == "F32" else 2) / 1e6

    def arrays(self):
        return self, folder(), np.random.default_rng(0).integers(100, 9000, self.shape)


def _loading(load, run):
    """One pass follows, since transformers maps the file and has read the weights only then."""
    from tests.benchmarks.worker import resident_mib

    def step():
        level, start = resident_mib(), time.perf_counter()
        model = load()
        before = time.perf_counter() - start, (resident_mib("VmHWM") - level) * 2**20 / 1e6
        return run(model), *before

    return step


def in_dfpy(mode, workload, path, tokens):
    import dfpy as df

    llama, chat, lora = map(example, ("llama", "chat", "lora"))
    dtype, ids = getattr(df, workload.dtype), df.Tensor2D.new(tokens, dtype=df.I64)
    wrap = df.jit if mode == "jit" else lambda f: f
    if workload.task == "load":
        return _loading(lambda: llama.load(path, dtype), lambda m: m(ids[:, :1])[0, 0, 0].item())
    model = llama.load(path, dtype)
    if workload.task == "lora":
        lora.adapt(model, RANK)
        opt = df.optim.AdamW(model, lr=1e-4)

        @wrap
        def train(ids):
            loss = lora.loss_of(model, ids.trace(), ids)
            opt.update(loss.backward(wrt=model))
            return loss.detach()

        return lambda: train(ids).item()
    writer, present = chat.Writer(model, LONGEST), df.Tensor2D.ones(1, LONGEST, dtype=df.Bool)
    next_tokens, last = wrap(writer.next_tokens), None

    def step():
        nonlocal last
        if workload.task == "prefill" or len(writer.cache) in (0, LONGEST):
            writer.cache.reset()
            last = next_tokens(ids, present)
        else:
            last = next_tokens(last.unsqueeze(1), present)
        return last[0].item()

    return step


def in_transformers(workload, path, tokens):
    """Bare loops, which spare it the overhead of `generate` and of `Trainer`."""
    import torch
    from transformers import LlamaForCausalLM

    from tests.peers.lora import adapt

    dtype, ids = torch.float32 if workload.dtype == "F32" else torch.bfloat16, torch.tensor(tokens)

    def load():
        return LlamaForCausalLM.from_pretrained(path, dtype=dtype)

    if workload.task == "load":
        return _loading(
            load, torch.inference_mode()(lambda m: m.model(ids[:, :1])[0][0, 0, 0].item())
        )
    model, output = load(), None
    if workload.task == "lora":
        adapt(model, RANK)
        opt = torch.optim.AdamW(
            [p for p in model.parameters() if p.requires_grad], 1e-4, fused=True
        )

        def train():
            logits = model(ids, use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten())
            opt.zero_grad()
            loss.backward()
            opt.step()
            return loss.item()

        return train

    @torch.inference_mode()
    def step():
        nonlocal output
        cache = output and output.past_key_values
        if workload.task == "prefill" or not cache or cache.get_seq_length() == LONGEST:
            output = model(ids, logits_to_keep=1)
        else:
            output = model(output.logits.argmax(2), past_key_values=cache)
        return output.logits.argmax(2).item()

    return step


def reading(workload):
    """NumPy reads as many bytes as the weights have: a matrix times a vector, on all cores."""
    matrix = np.ones((int(workload.megabytes * 1e6) // 4 // 4096, 4096), np.float32)
    return lambda: matrix @ matrix[0]
