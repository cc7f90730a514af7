"""Whatever happens to a save, the file holds the old state or the new."""

import os
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.checkpoints.models import both_suffixes, holding
from tests.helpers import ROOT, output_of

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals, limits and links")

SAVING_FOR_EVER = """
import sys, dfpy as df
model = df.nn.Module()
model.w = df.nn.parameter(df.Tensor1D.full(500_000, value=2))
print(flush=True)
while True:
    model.save(sys.argv[1])
"""


@both_suffixes
def test_a_killed_save_leaves_a_whole_file(suffix, tmp_path):
    path, model = tmp_path / f"m{suffix}", holding(w=np.ones(500_000))
    model.save(path)
    command = [sys.executable, "-c", SAVING_FOR_EVER, path]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            # While it is stopped, the folder is as a kill at that moment would leave it.
            caught = 0
            for pause in np.random.default_rng(0).random(2000) / 200:
                child.send_signal(signal.SIGCONT)
                time.sleep(pause)
                child.send_signal(signal.SIGSTOP)
                os.waitpid(child.pid, os.WUNTRACED)
                model.load(path)
                caught += len(list(tmp_path.iterdir())) == 2
                if caught == 25:
                    break
        finally:
            child.kill()
    assert (caught, child.returncode) == (25, -signal.SIGKILL)
    model.load(path)
    assert set(model.w.tolist()) in ({1}, {2})


@both_suffixes
def test_a_full_disk_leaves_the_old_file_and_nothing_else(suffix, tmp_path):
    path = tmp_path / f"m{suffix}"
    holding(w=[1]).save(path)
    before = path.read_bytes()
    script = f"""
        import resource, dfpy as df
        model = df.nn.Module()
        model.w = df.nn.parameter(df.Tensor1D.ones(10_000))
        for limit in (0, 50, 20_000, 40_050):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, 2**20))
            try:
                model.save({str(path)!r})
            except df.CheckpointError as error:
                print(error)
    """
    assert output_of(script, PYTHONDONTWRITEBYTECODE=1).count("File too large") == 4
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_an_interrupted_save_cleans_up(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        holding(w=[1]).save(tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


def test_a_save_follows_a_link_and_keeps_permissions(tmp_path):
    real, link, model = tmp_path / "blob", tmp_path / "latest.npz", holding(w=[0])
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    holding(w=[1]).save(link)
    model.load(link)
    assert link.is_symlink()
    assert (stat.S_IMODE(real.stat().st_mode), model.w.tolist()) == (0o640, [1])
