"""A kernel's configurations: those that it declares, and those of its Triton autotuners."""

import contextlib
import importlib
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

from gemmbench.judge import memory
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.config import Config
from gemmbench.model.faults import Fault, KernelRaised
from gemmbench.model.problem import Shape
from gemmbench.support.errors import Unsupported

# A kernel often has another autotuner for one row, for a long K, or for ragged sizes.
_SHAPES = ((256, 512, 768), (1, 256, 1024), (16, 512, 8192), (67, 131, 83))
# An autotuner passes over a configuration that raises one of these.
_DOES_NOT_FIT = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")


def configs_of(tested: KernelUnderTest, shapes: Sequence[Shape]) -> list[Config]:
    """Autotuners are found by calling the kernel, at these shapes and a few more."""
    found = {
        Config(", ".join(f"{key}={value!r}" for key, value in keywords.items()), declared=index): 0
        for index, keywords in enumerate(tested.kernel.configs)
    }

    def note(autotuner: Any, allowed: list[Any]) -> list[Any]:
        name = autotuner.base_fn.__name__
        for index, config in enumerate(autotuner.configs):
            found[Config(f"{name}({config})", autotuner=_identity(autotuner), index=index)] = 0
        return allowed

    with _choosing(note):
        for shape in dict.fromkeys([*shapes, *(tested.fit(*sizes) for sizes in _SHAPES)]):
            if memory.has_room_to_judge(tested.spec, shape, tested.device):
                # Whatever goes wrong here shows again when that configuration is judged.
                with contextlib.suppress(Unsupported, Fault, KernelRaised):
                    tested.run(tested.plain_trial(shape))
    return list(found)


@contextlib.contextmanager
def configured(kernel: Kernel, config: Config | None) -> Iterator[Kernel]:
    if config is None or not config.autotuner:
        declared = config.declared if config else None
        yield kernel if declared is None else replace(kernel, configs=(kernel.configs[declared],))
        return

    def only(autotuner: Any, allowed: list[Any]) -> list[Any]:
        if _identity(autotuner) != config.autotuner:
            return allowed
        return [item for item in allowed if item == autotuner.configs[config.index]]

    with _choosing(only):
        yield kernel


@contextlib.contextmanager
def _choosing(narrow: Callable[[Any, list[Any]], list[Any]]) -> Iterator[None]:
    """Each autotuner times nothing, and runs the first configuration that fits of those left."""
    if importlib.util.find_spec("triton") is None:
        yield
        return
    kind = importlib.import_module("triton.runtime.autotuner").Autotuner
    usual = kind.run

    def run(self: Any, *arguments: Any, **keywords: Any) -> Any:
        self.nargs = dict(zip(self.arg_names, arguments, strict=False))
        allowed = self.prune_configs(keywords) if len(self.configs) > 1 else self.configs
        reason = "its autotuner prunes this configuration"
        for config in narrow(self, list(allowed)):
            try:
                with mock.patch.object(self, "configs", [config]):
                    return usual(self, *arguments, **keywords)
            except Exception as error:
                if type(error).__name__ not in _DOES_NOT_FIT:
                    raise
                reason = f"its autotuner passes over it, for {type(error).__name__}"
        raise Unsupported(reason)

    with mock.patch.object(kind, "run", run):
        yield


def _identity(autotuner: Any) -> str:
    """The same in every worker."""
    function = autotuner.base_fn
    return f"{function.__module__} {function.__qualname__} {function.__code__.co_firstlineno}"
