"""Turning parsed arguments into a request, refusing bad ones before any work starts."""

import argparse
import os
from pathlib import Path

from gemmbench.commands.request import Request
from gemmbench.errors import UsageError
from gemmbench.measure.client import DEFAULT_TIMEOUT
from gemmbench.problems.shape_files import read_shapes
from gemmbench.stacks.lines import Point

_GPU_COMMANDS = ("speed", "tune", "prepare")


def request_of(arguments: argparse.Namespace) -> Request:
    given = vars(arguments)
    kernels: Path | None = given.get("kernels")
    if kernels and not kernels.is_file():
        raise UsageError(f"--kernels: there is no file {kernels}.")
    json: Path | None = given.get("json")
    if json and json.is_dir():
        raise UsageError(f"--json: {json} is a folder.")
    if json and not json.exists():
        nearest = next(folder for folder in json.absolute().parents if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise UsageError(f"--json: {json} cannot be written.")
    points = [text for group in given.get("point") or () for text in group.split(",")]
    return Request(
        match=tuple(given.get("match") or ()),
        kernels_file=kernels and kernels.resolve(),
        problems=read_shapes(given.get("shapes") or ()),
        device="cuda" if arguments.command in _GPU_COMMANDS else given.get("device"),
        timeout=given.get("timeout") or DEFAULT_TIMEOUT,
        json=json,
        points=tuple(map(Point.parse, points)),
        seed=given.get("seed", 0),
        repo=given.get("repo"),
        build=given.get("build"),
    )
