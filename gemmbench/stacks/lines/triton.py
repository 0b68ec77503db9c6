"""Triton's releases, in front of whichever one torch brought."""

from collections.abc import Mapping

from gemmbench.stacks.lines.line import CallTrace, Found, Line
from gemmbench.stacks.versions import satisfies


class _Triton(Line):
    def found(self, device: str, *, under_test: bool) -> Found | None:
        in_use = under_test or device == "cuda"
        return super().found(device, under_test=under_test) if in_use else None

    def touched_by(self, call: CallTrace) -> bool:
        # torch.compile launches the kernels that Triton built with none of Triton's own code.
        return call.ran("triton") or call.ran("torch._inductor")

    def warning(self, side: str, versions: Mapping[str, str], triton_pin: str | None) -> str:
        pin, triton = triton_pin, versions.get("triton")
        if not (pin and triton) or satisfies(triton, pin):
            return ""
        return (
            f"torch {versions['torch']} pins triton{pin}, and {side} has {triton}. "
            "Plain Triton kernels usually run, but torch.compile may not."
        )


LINE = _Triton(
    name="triton",
    place=2,
    package="triton",
    repository="triton-lang/triton",
    oldest="3.0.0",
    clone_marker="python/triton/__init__.py",
    module="triton",
    in_curves_on=("cuda",),
)
