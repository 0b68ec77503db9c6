"""Where wheels, overlays and builds are kept. The folder can be copied to another machine."""

import os
from pathlib import Path


def cache_dir(*parts: str) -> Path:
    if chosen := os.environ.get("GEMMBENCH_CACHE"):
        return Path(chosen).expanduser().resolve().joinpath(*parts)
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "gemmbench", *parts)
