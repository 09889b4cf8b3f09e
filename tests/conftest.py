import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Downloads and unfinished runs stay out of the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("explorer.core.assets.user_cache_path", lambda _: folder)
    return folder
