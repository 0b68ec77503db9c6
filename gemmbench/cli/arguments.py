"""Turning parsed arguments into a request, refusing bad ones before any work starts."""

import argparse
from pathlib import Path
from typing import Any

from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.stack import choose_device
from gemmbench.support.errors import UsageError
from gemmbench.support.files import require_writable
from gemmbench.support.progress import plain, say
from gemmbench.worker.client import DEFAULT_TIMEOUT
from gemmbench.workflows.request import Request
from gemmbench.workloads.shape_files import ShapeList
from gemmbench.workloads.sources import DEFAULT_TOKENS, suggest_file

_GPU_COMMANDS = ("speed", "tune", "prepare")


def request_of(arguments: argparse.Namespace) -> Request:
    given = vars(arguments)
    kernels: Path | None = given.get("kernels")
    if kernels and not kernels.is_file():
        raise UsageError(f"--kernels: there is no file {kernels}.{suggest_file(kernels)}")
    json: Path | None = given.get("json")
    if json:
        require_writable(json, "--json")
    points = [text for group in given.get("point") or () for text in group.split(",")]
    device = "cuda" if arguments.command in _GPU_COMMANDS else given.get("device")
    workload = _workload(given, device)
    return Request(
        match=tuple(given.get("match") or ()),
        kernels_file=kernels and kernels.resolve(),
        problems=workload.problems,
        device=device,
        timeout=given.get("timeout") or DEFAULT_TIMEOUT,
        json=json,
        points=tuple(map(parse_point, points)),
        seed=given.get("seed", 0),
        quick=given.get("quick", False),
        repo=given.get("repo"),
        build=given.get("build"),
        counts=dict(workload.counts),
    )


def _workload(given: dict[str, Any], device: str | None) -> ShapeList:
    tokens, gpus = given.get("tokens"), given.get("tensor_parallel")
    workload = ShapeList()
    if given.get("shapes"):
        workload = ShapeList(tokens or DEFAULT_TOKENS[choose_device(device)], gpus or 1)
        workload.read(given["shapes"])
    if (tokens or gpus) and not workload.has_model:
        option = "--tokens" if tokens else "--tensor-parallel"
        raise UsageError(f"{option} is for a model. Give --shapes its config.json or its name.")
    for note in workload.notes:
        say(plain(note))
    return workload
