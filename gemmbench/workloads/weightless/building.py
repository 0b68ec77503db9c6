"""Choosing a config's class in transformers, and inputs for it."""

import inspect
import json
import math
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from transformers.models.auto import modeling_auto

from gemmbench.support.errors import UsageError, suggest

# Where a config names no architecture, the first of these that has its type.
_TASKS = (
    "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM",
    "MODEL_FOR_SPEECH_SEQ_2_SEQ",
    "MODEL_FOR_MASKED_LM",
    "MODEL_FOR_IMAGE_TEXT_TO_TEXT",
    "MODEL_FOR_CAUSAL_LM",
    "MODEL",
)
_USE_CAPTURE = "Record a real run with `gemmbench capture`."
_ORDINARY_TOKEN = 5  # above the ids that most vocabularies give to padding and the like
_USUAL_IMAGE_SIZE = 224


def read_config(config: dict[str, Any]) -> Any:
    """Only by transformers' own classes. AutoConfig would offer to run a repository's code."""
    named = _named_class(config.get("architectures"))
    kind = config.get("model_type") or (named and named.config_class.model_type)
    if not kind:
        raise UsageError(f'it has no "model_type", so its layers are not known. {_USE_CAPTURE}')
    known = transformers.CONFIG_MAPPING
    text = config.get("text_config")
    for name in filter(None, [kind, isinstance(text, dict) and text.get("model_type")]):
        if not isinstance(name, str) or name not in known:
            is_published = config.keys() & {"architectures", "text_config"}  # so no typing error
            hint = "" if is_published else suggest(str(name), known.keys())
            raise UsageError(
                f"transformers {transformers.__version__} does not know the model type "
                f"{name!r:.60}, and code from a model's repository is never run.{hint} "
                f"Upgrade transformers, or record a real run with `gemmbench capture`."
            )
    with tempfile.TemporaryDirectory() as folder:  # only files have their infinities decoded
        Path(folder, "config.json").write_text(json.dumps(config | {"return_dict": True}))
        return known[kind].from_pretrained(folder)


def _named_class(architectures: object) -> Any:
    name = architectures[0] if isinstance(architectures, list) and architectures else ""
    found = getattr(transformers, name, None) if str(name).isidentifier() else None
    is_model = isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)
    return found if is_model and getattr(found, "config_class", None) else None


def build(config: Any, dtype: torch.dtype | None) -> Any:
    model_class = _named_class(config.architectures)
    if model_class is None or not isinstance(config, model_class.config_class):
        model_class = _class_for(config)
    # Initialising weights that hold nothing would take most of the time.
    with mock.patch.object(transformers.PreTrainedModel, "init_weights"):
        model = model_class._from_config(config)
    if dtype and model.dtype != dtype:
        model = model.to(dtype)
    # Not train(): dropout changes no product, and dropping layers at random would.
    return model.to("meta").eval()


def stored_dtype(config: Any) -> torch.dtype | None:
    parts = (vars(config), vars(config.get_text_config()))
    given = (part.get(key) for part in parts for key in ("dtype", "torch_dtype"))
    return next((dtype for dtype in given if isinstance(dtype, torch.dtype)), None)


def _class_for(config: Any) -> Any:
    other_tasks = [name for name in vars(modeling_auto) if name.startswith("MODEL_FOR_")]
    for task in (*(f"{task}_MAPPING_NAMES" for task in _TASKS), *other_tasks):
        mapping = getattr(modeling_auto, task, {}) if task.endswith("_NAMES") else {}
        if names := mapping.get(config.model_type):
            return getattr(transformers, names if isinstance(names, str) else names[0])
    # The text of a larger model is in no mapping, but its class has the name of its config.
    if found := _named_class([type(config).__name__.removesuffix("Config") + "Model"]):
        return found
    raise UsageError(
        f"transformers has no model for the type {config.model_type!r} alone. Name its class under "
        '"architectures", or give the config of the whole model.'
    )


def model_inputs(model: Any, tokens: int) -> dict[str, Any]:
    """Text where the model takes it, and else one image or clip."""
    config, takes = model.config, inspect.signature(model.forward).parameters
    text = config.get_text_config()
    ids = _token_ids(text, tokens)
    inputs: dict[str, Any] = {}
    main = model.main_input_name if isinstance(model.main_input_name, str) else "input_ids"
    if "input_ids" in takes:
        inputs["input_ids"] = ids
    if config.is_encoder_decoder and "decoder_input_ids" in takes:
        inputs["decoder_input_ids"] = ids
    # A dual encoder, such as CLIP, runs only with both halves.
    needs_image = "return_loss" in takes or not inputs.keys() & {"input_ids"}
    if "pixel_values" in takes and (needs_image or takes["pixel_values"].default is not None):
        count = len(ids) if "decoder_input_ids" in inputs else 1
        inputs["pixel_values"] = _images(getattr(config, "vision_config", config), count)
    elif main == "input_values" and hasattr(config, "conv_stride"):  # as wav2vec2
        inputs[main] = torch.empty(1, (tokens + 1) * math.prod(config.conv_stride))
    elif main == "input_features" and hasattr(config, "max_source_positions"):  # as Whisper
        inputs[main] = torch.empty(len(ids), config.num_mel_bins, 2 * config.max_source_positions)
    if not inputs:
        raise UsageError(f"{type(model).__name__} takes no text, image or sound. {_USE_CAPTURE}")
    return {
        name: value.to(model.dtype) if value.is_floating_point() else value
        for name, value in inputs.items()
    }


def _token_ids(config: Any, tokens: int) -> torch.Tensor:
    """One sequence, or the fewest equal ones that the model has positions for."""
    limits = (
        getattr(config, key, None) for key in ("max_position_embeddings", "max_target_positions")
    )
    longest = next((limit for limit in limits if isinstance(limit, int) and limit > 0), tokens)
    lengths = range(min(longest, tokens), 0, -1)
    length = next(length for length in lengths if tokens % length == 0)
    ids = torch.full((tokens // length, length), _ORDINARY_TOKEN)
    if config.is_encoder_decoder and isinstance(getattr(config, "eos_token_id", None), int):
        ids[:, -1] = config.eos_token_id  # where BART's classifier looks
    return ids


def _images(config: Any, count: int) -> torch.Tensor:
    config = getattr(config, "encoder", config)
    size = getattr(config, "image_size", None) or _USUAL_IMAGE_SIZE
    frames = [config.num_frames] if hasattr(config, "num_frames") else []
    sides = size if isinstance(size, list | tuple) else (size, size)
    return torch.empty(count, *frames, getattr(config, "num_channels", 3), *sides)
