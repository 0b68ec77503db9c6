"""The asv.conf.json of the current folder."""

from pathlib import Path
from typing import Any, NamedTuple

from gemmbench.stacks import lines
from gemmbench.support.errors import UsageError

FILES = (Path("asv.conf.json"), Path("asv.conf.jsonc"))


class Config(NamedTuple):
    results: Path
    benchmark_dir: Path | None  # None if the folder has no suite
    values: dict[str, Any]  # all that the file holds, over asv's defaults

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> "Config":
        folder = Path(values["benchmark_dir"]).resolve() if values["benchmark_dir"] else None
        return cls(Path(values["results_dir"]).resolve(), folder, values)


def load_config(results: Path | None = None) -> Config:
    """The defaults if there is no file. `results` takes the place of the folder that it names."""
    import asv.config  # here, since asv is slow to import and most comparisons have no suite
    from asv.util import UserError

    defaults = {
        "project": "gemmbench",
        "repo": ".",
        "dvcs": "gemmbench",
        "branches": lines.names(),
        "environment_type": "gemmbench",
        "benchmark_dir": "",
    }
    try:
        has_file = any(file.exists() for file in FILES)
        conf = asv.config.Config.load() if has_file else asv.config.Config.from_json(defaults)
        conf.results_dir = str(results or conf.results_dir)
        config = Config.from_values(vars(conf))
    except (UserError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise UsageError(f"asv.conf.json cannot be used: {cause}") from None
    if (conf.dvcs, conf.environment_type) != ("gemmbench", "gemmbench"):
        raise UsageError(
            'This folder\'s asv.conf.json is not a gemmbench suite: its "dvcs" and '
            '"environment_type" must both be "gemmbench". Run from another folder.'
        )
    if config.results.is_file():
        raise UsageError(f"{conf.results_dir} is a file, where the results folder should be.")
    return config


def holds_a_suite() -> bool:
    """False for another project's asv suite too, in whose folder `compare` must still work."""
    return any(file.is_file() and b"gemmbench.asv_plugin" in file.read_bytes() for file in FILES)
