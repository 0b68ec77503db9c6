"""A model's config.json, by its name on the Hugging Face Hub. No weights are fetched."""

import logging
import re
from pathlib import Path

from gemmbench.support.errors import UsageError

_FILE_ENDINGS = re.compile(r"\.(js\w*|[ct]sv|cvs|txt|gz|xlsx?|ya?ml|md|py)$", re.IGNORECASE)


def is_model_name(text: str, folder: Path) -> bool:
    """OWNER/NAME, unless it looks more like a mistyped path from `folder`."""
    if not re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", text, re.ASCII):
        return False
    return not _FILE_ENDINGS.search(text) and not (folder / text).parent.is_dir()


def fetch_config(name: str) -> Path:
    neither = f"{name} is not a file here, and"
    try:
        import huggingface_hub
    except ImportError:
        raise UsageError(f"{neither} a model's name needs: pip install huggingface_hub") from None
    # The copy at hand comes first, so that a suite's shapes hold still and need no network.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(name, "config.json"))
    except Exception as error:  # its errors, and its HTTP library, change between releases
        raise UsageError(f"{neither} {_explained(error)}") from None


def _explained(error: Exception) -> str:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    if "GatedRepoError" in kinds:
        return "that model is gated. Accept its terms on the Hugging Face Hub, and set HF_TOKEN."
    if "EntryNotFoundError" in kinds and "LocalEntryNotFoundError" not in kinds:
        return "that model on the Hugging Face Hub has no config.json."
    refused = getattr(response, "status_code", None) in (401, 403, 404)
    if refused or kinds & {"RepositoryNotFoundError", "HFValidationError"}:
        return "the Hugging Face Hub shows no model of that name. If it is private, set HF_TOKEN."
    return (
        f"the Hugging Face Hub could not be asked for a model of that name "
        f"({type(error).__name__}). Give the path of its config.json instead."
    )
