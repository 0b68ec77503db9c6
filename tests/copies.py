"""Copies of gemmbench to edit. `python -m gemmbench` runs the one in its working folder."""

import shutil

from tests.conftest import ROOT


def copy_of_gemmbench(folder):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(ROOT / "gemmbench", folder / "gemmbench", ignore=ignore)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
