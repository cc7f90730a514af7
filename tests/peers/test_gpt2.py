"""The GPT-2 example beside Hugging Face's own model. Needs the `peers` extra, and the hub."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest

import dfpy as df
from dfpy import nn, optim
from tests.helpers import ROOT, tensor
from tests.peers.comparing import torch

hub = pytest.importorskip("huggingface_hub", reason='install the "examples" extra')
PROMPT = "The best way to learn a language is"


@pytest.fixture(scope="module")
def example():
    example = SimpleNamespace(**runpy.run_path(str(ROOT / "docs" / "examples" / "gpt2.py")))
    try:
        for name in ("model.safetensors", "tokenizer.json", "config.json"):
            hub.hf_hub_download(example.REPOSITORY, name)
    except OSError as error:
        pytest.skip(f"Hugging Face cannot be reached: {error}")
    return example


def test_the_example_continues_a_prompt(example, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["gpt2.py", PROMPT, "--tokens", "4"])
    example.main()
    assert capsys.readouterr().out == f"{PROMPT} to learn it from\n"


@pytest.mark.slow
def test_logits_text_and_a_training_step_match(example):
    transformers = pytest.importorskip("transformers", reason='install the "peers" extra')
    theirs = transformers.GPT2LMHeadModel.from_pretrained(example.REPOSITORY).eval()
    ours, tokenizer = example.load()
    ours.mode = "eval"  # no dropout on either side

    prompt = tokenizer.encode(PROMPT).ids
    ids = [*prompt, *example.generate(ours, prompt, 30)]
    assert [ids] == theirs.generate(torch.tensor([prompt]), max_new_tokens=30).tolist()

    x, y = (tensor([part], df.I64) for part in (ids[:-1], ids[1:]))

    def compare():
        logits = theirs(torch.tensor([ids[:-1]])).logits
        np.testing.assert_allclose(ours(x).numpy(), logits.detach().numpy(), rtol=0, atol=1e-3)
        return torch.nn.functional.cross_entropy(logits[0], torch.tensor(ids[1:]))

    compare()
    theirs.double()  # over so many classes, its F32 gradient is too coarse to be the reference
    their_loss, loss = compare(), nn.cross_entropy(ours(x.trace()), y)
    optim.SGD(ours, lr=1e-3).update(loss.backward(wrt=ours))
    their_loss.backward()
    torch.optim.SGD(theirs.parameters(), lr=1e-3).step()
    after = nn.cross_entropy(ours(x), y).item()
    assert after < 0.95 * loss.item()
    assert after == pytest.approx(compare().item(), abs=1e-4)
