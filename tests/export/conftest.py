import pytest

from tests.export.running import Exported


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)  # or the tests mostly wait for the disk
    return tmp_path / "model.onnx"


@pytest.fixture
def export(path):
    return lambda model, example, **options: Exported(model, example, path, **options)
