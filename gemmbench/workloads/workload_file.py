"""The file that `capture` writes. Writing it needs only the standard library."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gemmbench.model.product import Product, Workload, merged, merged_left_out
from gemmbench.support.errors import UsageError
from gemmbench.support.files import write_output
from gemmbench.workloads.signatures import why_invalid

FORMAT = 1
_MOST_CALLS = 2**53  # beyond which a float cannot count


def write_workload(path: Path, workload: Workload) -> None:
    write_document(path, as_document(workload))


def as_document(workload: Workload) -> dict[str, Any]:
    return {"format": FORMAT, **asdict(workload)}


def write_document(path: Path, document: dict[str, Any]) -> None:
    """With one product on each line, for diff and grep."""

    def text(value: object) -> str:
        if isinstance(value, list | tuple) and value:
            return "[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        return json.dumps(value)

    members = ",\n".join(f' "{key}": {text(value)}' for key, value in document.items())
    write_output(path, f"{{\n{members}\n}}\n")


def is_workload(value: dict[str, Any]) -> bool:
    return "products" in value or ("format" in value and "model_type" not in value)


def parse_workload(document: dict[str, Any]) -> Workload:
    import msgspec  # here, since a captured program's Python may lack it

    version = document.get("format")
    if type(version) is not int or version < 1:
        raise UsageError('this workload is damaged: its "format" is not a version number.')
    if version > FORMAT:
        raise UsageError(
            f"this workload has format {version}, and this gemmbench reads up to {FORMAT}. "
            "Upgrade gemmbench, or capture again."
        )
    try:
        workload = msgspec.convert(document, Workload)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UsageError(f"this workload is damaged: {error!s:.300}.") from None
    rows = zip(document["products"], workload.products, strict=True)
    for number, (row, product) in enumerate(rows, start=1):
        if reason := why_invalid(product) or _why_miscounted(product, row):
            raise UsageError(f"this workload is damaged: product {number} {reason}.")
    if not workload.products:
        raise UsageError("this workload holds no product.")
    return replace(
        workload, products=merged(workload.products), left_out=merged_left_out(workload.left_out)
    )


def _why_miscounted(product: Product, row: dict[str, Any]) -> str | None:
    if "calls" not in row or not 1 <= product.calls <= _MOST_CALLS:
        return 'needs a positive whole number of "calls"'
    if product.seconds is not None and not 0 <= product.seconds < float("inf"):
        return f"has a time of {product.seconds} seconds"
    return None
