from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUTH_SPECTRUM_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TRUTH_SPECTRUM_DATA", raising=False)


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference material is not beside this checkout")
    return SHARED


@pytest.fixture
def mirror(shared, monkeypatch):
    monkeypatch.setenv("TRUTH_SPECTRUM_DATA", str(shared / "data"))


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    import tiny

    return tiny.save_model(tmp_path_factory.mktemp("models") / "tiny-llama")
