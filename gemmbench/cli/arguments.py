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
from gemmbench.workflows.workload_cases import GivenWorkload
from gemmbench.workloads.reading import names_a_model, read_workload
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
    shapes = _shapes(given, device)
    workload = _workload(given, device, shapes)
    return Request(
        match=tuple(given.get("match") or ()),
        kernels_file=kernels and kernels.resolve(),
        problems=shapes.problems,
        device=device or (None if kernels else _device_of(workload)),
        timeout=given.get("timeout") or DEFAULT_TIMEOUT,
        json=json,
        points=tuple(map(parse_point, points)),
        seed=given.get("seed", 0),
        quick=given.get("quick", False),
        repo=given.get("repo"),
        build=given.get("build"),
        counts=dict(shapes.counts),
        workload=workload,
    )


def _shapes(given: dict[str, Any], device: str | None) -> ShapeList:
    shapes = ShapeList()
    if given.get("shapes"):
        tokens = given.get("tokens") or DEFAULT_TOKENS[choose_device(device)]
        shapes = ShapeList(tokens, given.get("tensor_parallel") or 1).read(given["shapes"])
    if given.get("tensor_parallel") and not shapes.has_model:
        raise UsageError(
            "--tensor-parallel is for a model. Give --shapes its config.json or its name."
        )
    if given.get("tokens") and not (shapes.has_model or given.get("workload")):
        raise UsageError(
            "--tokens is for a model. Give --shapes or --workload its config.json or its name."
        )
    for note in shapes.notes:
        say(plain(note))
    return shapes


def _workload(given: dict[str, Any], device: str | None, shapes: ShapeList) -> GivenWorkload | None:
    items, tokens, train = (
        given.get("workload"),
        given.get("tokens") or (),
        given.get("train", False),
    )
    if not items:
        if train:
            raise UsageError("--train is for a model. Give --workload its config.json or its name.")
        return None
    if shapes.has_model and not names_a_model(items):
        tokens = ()
    # A cluster's own nodes have the GPUs, whatever this host has.
    on_cluster = given.get("slurm") or given.get("sbatch")
    expected = choose_device(device or ("cuda" if on_cluster else None))
    workload = read_workload(items, device=expected, tokens=tokens, train=train)
    words = [f"--workload={item}" for item in items] + ["--train"] * train
    words += [f"--tokens={','.join(map(str, tokens))}"] if tokens else []
    return GivenWorkload(workload, tuple(words), may_move=device is not None)


def _device_of(given: GivenWorkload | None) -> str | None:
    """What ran on a CPU is replayed there, even beside a GPU."""
    on_cpu = given and all(product.device == "cpu" for product in given.workload.products)
    return "cpu" if on_cpu else None
