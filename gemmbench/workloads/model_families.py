"""The kinds of model whose layers are known, by the model_type in their config.json."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Family(NamedTuple):
    gated: bool = True  # the MLP has a gate beside its up projection
    attention: Literal["grouped", "full", "latent"] = "grouped"
    experts: bool = False
    output: bool = True  # it projects onto the vocabulary
    # What transformers assumes where a file is silent, as a nested text_config often is.
    # None means that it follows from other keys. Any other missing key is an error.
    defaults: Mapping[str, int | None] = {}


_SPLIT_HEADS = {"head_dim": None}
_UNGROUPED = {"head_dim": None, "num_key_value_heads": None}
_7B = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32, "vocab_size": 32000}
_GEMMA_2B = {
    **{"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26},
    **{"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256},
}
_MISTRAL = {**_7B, **_SPLIT_HEADS, "intermediate_size": 14336, "num_key_value_heads": 8}
_GPT = Family(gated=False, attention="full", defaults={"intermediate_size": None})
_ENCODER = Family(gated=False, attention="full", output=False)
_DEEPSEEK = Family(attention="latent", experts=True)

FAMILIES = {
    "llama": Family(defaults={**_7B, **_UNGROUPED, "intermediate_size": 11008}),
    "mistral": Family(defaults=_MISTRAL),
    "mixtral": Family(experts=True, defaults=_MISTRAL),
    "gemma": Family(defaults={"head_dim": 256}),
    "gemma2": Family(defaults={**_GEMMA_2B, "vocab_size": 256000}),
    "gemma3_text": Family(defaults={**_GEMMA_2B, "vocab_size": 262208}),
    **dict.fromkeys(
        ("qwen2", "qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text"),
        Family(defaults=_SPLIT_HEADS),
    ),
    **dict.fromkeys(("qwen3", "qwen3_vl_text", "glm", "glm4"), Family(defaults={"head_dim": 128})),
    **dict.fromkeys(
        ("phi3", "olmo", "olmo2", "olmo3", "granite", "cohere", "cohere2"),
        Family(defaults=_UNGROUPED),
    ),
    **dict.fromkeys(("smollm3", "stablelm", "ministral"), Family(defaults=_SPLIT_HEADS)),
    **dict.fromkeys(
        ("qwen2_moe", "qwen3_moe", "qwen3_vl_moe_text", "olmoe", "phimoe", "granitemoe"),
        Family(experts=True, defaults=_SPLIT_HEADS),
    ),
    **dict.fromkeys(("gpt_oss", "llama4_text", "glm4_moe"), Family(experts=True)),
    **dict.fromkeys(("deepseek_v2", "deepseek_v3", "kimi_k2"), _DEEPSEEK),
    **dict.fromkeys(("gpt2", "gptj", "bloom"), _GPT),
    **dict.fromkeys(("gpt_neox", "opt"), Family(gated=False, attention="full")),
    "phi": Family(gated=False, defaults=_UNGROUPED),
    "starcoder2": Family(gated=False, defaults=_SPLIT_HEADS),
    **dict.fromkeys(("bert", "roberta", "xlm-roberta", "distilbert"), _ENCODER),
}
# A config that names no model_type is read as Llama's layers, with none of its sizes assumed.
UNNAMED = Family(defaults=_UNGROUPED)

OTHER_NAMES = {
    "hidden_size": ("n_embd", "n_embed", "dim"),
    "intermediate_size": ("n_inner", "ffn_dim", "hidden_dim"),
    "num_hidden_layers": ("n_layer", "n_layers"),
    "num_attention_heads": ("n_head", "n_heads"),
    "num_key_value_heads": ("n_kv_heads",),
    "num_experts": ("num_local_experts", "n_routed_experts"),
    "num_experts_per_tok": ("experts_per_token",),
}
