import pytest

from tests.helpers import ROOT, run_python

SCRIPT = ROOT / "docs" / "examples" / "char_gpt.py"


def score(*arguments):
    done = run_python(SCRIPT, *arguments, timeout=900)
    assert done.returncode == 0, done.stderr
    return float(done.stdout.split()[-1])


def test_it_learns_a_text_that_repeats(tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("the quick brown fox jumps over the lazy dog. " * 40)
    assert score(text, "--steps", 50) < 0.8  # a blind guess takes 4.8 bits


def test_a_short_text_is_refused(tmp_path):
    (text := tmp_path / "text.txt").write_text("too short")
    done = run_python(SCRIPT, text)
    assert done.returncode == 2
    assert "characters or more" in done.stderr


@pytest.mark.slow
def test_a_full_run_reaches_its_score():
    assert score() < 2.1
