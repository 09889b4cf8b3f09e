"""Where the bundled weights, images and recorded runs lie, and where downloads and unfinished runs are kept."""

from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parents[1]

# A wheel carries them inside the package; a checkout keeps them beside it.
ASSETS = _PACKAGE / "assets" if (_PACKAGE / "assets").is_dir() else _PACKAGE.parent / "assets"


def cache_folder() -> Path:
    return user_cache_path("robustness-explorer")


def scratch_folder() -> Path:
    """For large temporary files. The system's own folder for those is often in memory."""
    (folder := cache_folder() / "scratch").mkdir(parents=True, exist_ok=True)
    return folder
