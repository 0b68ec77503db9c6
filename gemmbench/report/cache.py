"""What `cache` found or removed, for the terminal."""

import datetime

from gemmbench.model.cache_usage import CacheInUse, CacheUsage, Pruned
from gemmbench.report import terminal
from gemmbench.support.progress import plain

_OTHERS_NAMED = 5
_CONTENTS = {
    "builds": "compiled CUDA kernels",
    "compared": "what compare last reported, for accept",
    "environments": "releases of torch, each installed whole",
    "extensions": "what torch.utils.cpp_extension built",
    "listings": "the machine code of changed kernels",
    "locks": "what keeps two runs from making the same entry",
    "models": "the products of models",
    "overlays": "installed releases and requirements",
    "probes": "probes that a kernel passed, for its exact code and stack",
    "reports": "the reports of nightly's bisections, for its site",
    "repositories": "clones",
    "searches": "what an interrupted bisect had learnt",
    "tags": "the headers of releases that are only git tags",
    "trees": "exported and built commits",
    "triton": "Triton's compiled kernels",
    "warmed": "which kernels Triton has compiled",
    "wheels": "downloads",
}


def usage_text(usage: CacheUsage) -> str:
    total = sum(group.size for group in usage.groups)
    lines = [f"{usage.root} holds {_size_text(total)} of gemmbench's."]
    rows = [["name", "entries", "size", "last used", ""]]
    for group in usage.groups:
        day = datetime.date.fromtimestamp(group.last_used)
        contents = _CONTENTS.get(group.name, "")
        rows.append([group.name, str(group.entries), _size_text(group.size), str(day), contents])
    if usage.groups:
        lines.append(terminal.table(rows, right=(1, 2)))
    return plain("\n".join(lines + _others_note(usage.others)))


def pruned_text(pruned: Pruned) -> str:
    verb, listed = ("Would remove", pruned.names) if pruned.dry_run else ("Removed", [])
    count = "1 entry" if len(pruned.names) == 1 else f"{len(pruned.names)} entries"
    age = f" unused for {pruned.days:g} days" if pruned.days else ""
    summary = f"{verb} {count}{age}: {_size_text(pruned.size)}."
    return plain("\n".join([*listed, summary, *_others_note(pruned.others)]))


def in_use_text(in_use: CacheInUse) -> str:
    return f"a run is using {in_use.root}, so nothing was removed. Try when it has ended."


def _others_note(names: list[str]) -> list[str]:
    if not names:
        return []
    more = f" and {len(names) - _OTHERS_NAMED} more" if len(names) > _OTHERS_NAMED else ""
    shown = ", ".join(names[:_OTHERS_NAMED])
    return [f"Not put there by gemmbench, so never pruned: {shown}{more}."]


def _size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
