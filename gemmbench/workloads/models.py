"""The matrix multiplies in one forward pass of a model, from its Hugging Face config.json.

They are those of one GPU in a serving engine: Q, K and V are one product, as are an MLP's gate and
up projections, and tensor parallelism splits heads, MLPs and the vocabulary.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from gemmbench.model.problem import LARGEST_DIMENSION, Shape
from gemmbench.support.errors import UsageError, suggest
from gemmbench.workloads.model_families import FAMILIES, OTHER_NAMES, UNNAMED

_MOST_LAYERS = 100_000
_Weight = tuple[int, int]  # N and K


class NotInTable(UsageError):
    """A model whose layers only transformers can tell."""


def is_model_config(value: object) -> bool:
    keys = ("model_type", "architectures", "text_config", "hidden_size", "n_embd")
    return isinstance(value, dict) and any(key in value for key in keys)


def model_shapes(
    config: dict[str, Any], tokens: Iterable[int], tensor_parallel: int
) -> Counter[Shape]:
    """Each shape's calls, in one pass at each count of tokens."""
    model = _Model(config, tensor_parallel)
    shapes: Counter[Shape] = Counter()
    for count in tokens:
        for shape, calls in model.products(count):
            if max(shape) > LARGEST_DIMENSION:
                raise UsageError(f"it gives {shape}, and sizes stop at {LARGEST_DIMENSION}.")
            shapes[shape] += calls
    return shapes


def text_type(config: dict[str, Any]) -> str:
    """A text_config with no type of its own is whatever the model around it makes it."""
    nested, outer = config.get("text_config"), str(config.get("model_type") or "")
    if not isinstance(nested, dict):
        return outer
    implied = f"{outer}_text" if f"{outer}_text" in FAMILIES else outer
    return str(nested.get("model_type") or implied)


class _Model:
    def __init__(self, config: dict[str, Any], tensor_parallel: int) -> None:
        nested = config.get("text_config")
        self._config = nested if isinstance(nested, dict) else config
        self._gpus = tensor_parallel
        self._type = text_type(config)
        if self._type and self._type not in FAMILIES:
            raise NotInTable(
                f"the layers of a {self._type!r:.60} model are not known."
                f"{suggest(self._type, FAMILIES) if 'architectures' not in config else ''}"
            )
        self._family = FAMILIES.get(self._type) or UNNAMED._replace(
            experts=self._given("num_experts") is not None,
            attention="latent" if "kv_lora_rank" in self._config else "grouped",
        )
        for key in ("add_cross_attention", "is_encoder_decoder"):
            if self._config.get(key):
                raise NotInTable(f'"{key}" is set, which is not modelled.')
        self._hidden = self._size("hidden_size")
        self._layers = self._size("num_hidden_layers", most=_MOST_LAYERS)

    def products(self, tokens: int) -> Iterator[tuple[Shape, int]]:
        sparse = self._layers_with_experts()
        latent = self._family.attention == "latent"
        parts = [(self._latent_attention() if latent else self._attention(), tokens, self._layers)]
        if sparse < self._layers:
            parts.append((self._mlp(self._dense_width()), tokens, self._layers - sparse))
        if sparse:
            experts = self._size("num_experts")
            routed = tokens * self._size("num_experts_per_tok", most=experts)
            busy = min(experts, routed)  # tokens are taken to spread evenly
            parts.append(([(experts, self._hidden), *self._shared_experts()], tokens, sparse))
            parts.append((self._mlp(self._expert_width()), -(-routed // busy), sparse * busy))
        parts.append((self._output(), tokens, 1))
        for weights, rows, calls in parts:
            yield from ((Shape(rows, n, k), calls) for n, k in weights)

    def _attention(self) -> list[_Weight]:
        heads = shared = self._size("num_attention_heads")
        width = self._hidden // heads
        if self._family.attention == "grouped":
            shared = self._size("num_key_value_heads", derived=heads)
            width = self._size("head_dim", derived=width)
        if not width:
            raise UsageError(f"it has {heads} heads, in a hidden size of only {self._hidden}.")
        queries = self._split(heads, "attention heads")
        # With more GPUs than key and value heads, each GPU holds a copy of one.
        keys = 1 if self._gpus % shared == 0 else self._split(shared, "key and value heads")
        return [((queries + 2 * keys) * width, self._hidden), (self._hidden, queries * width)]

    def _latent_attention(self) -> list[_Weight]:
        heads = self._split(self._size("num_attention_heads"), "attention heads")
        plain, rotary = self._size("qk_nope_head_dim"), self._size("qk_rope_head_dim")
        values, rank = self._size("v_head_dim"), self._size("kv_lora_rank")
        queries = heads * (plain + rotary)
        if query_rank := self._size("q_lora_rank", derived=0, least=0):
            first = [(query_rank + rank + rotary, self._hidden), (queries, query_rank)]
        else:
            first = [(queries, self._hidden), (rank + rotary, self._hidden)]
        return [*first, (heads * (plain + values), rank), (self._hidden, heads * values)]

    def _mlp(self, whole_width: int) -> list[_Weight]:
        width = self._split(whole_width, "MLP channels")
        return [(width * (2 if self._family.gated else 1), self._hidden), (self._hidden, width)]

    def _dense_width(self) -> int:
        if self._type == "llama4_text":
            return self._size("intermediate_size_mlp")
        # Only the ungated models leave it to be four times the hidden size.
        derived = None if self._family.gated else 4 * self._hidden
        return self._size("intermediate_size", derived=derived)

    def _expert_width(self) -> int:
        own = self._type.startswith(("qwen", "deepseek", "kimi", "glm"))
        named = own or "moe_intermediate_size" in self._config
        return self._size("moe_intermediate_size" if named else "intermediate_size")

    def _shared_experts(self) -> list[_Weight]:
        unnamed = not self._type and self._config.get("shared_expert_intermediate_size")
        if self._type == "qwen2_moe" or unnamed:  # it has a gate of its own, with one output
            return [*self._mlp(self._size("shared_expert_intermediate_size")), (1, self._hidden)]
        count = int(self._type == "llama4_text")
        if self._is_like_deepseek():
            count = self._size("n_shared_experts", derived=0, least=0)
        return self._mlp(count * self._expert_width()) if count else []

    def _is_like_deepseek(self) -> bool:
        return self._type == "glm4_moe" or self._family.attention == "latent"

    def _layers_with_experts(self) -> int:
        if not self._family.experts:
            return 0
        layers = set(range(self._layers))
        if self._is_like_deepseek():
            first = self._size("first_k_dense_replace", least=0)
            step = self._step("moe_layer_freq")
            return sum(layer >= first and layer % step == 0 for layer in layers)
        if self._config.get("moe_layers") is not None:
            return len(layers & self._layer_list("moe_layers"))
        step = self._step("decoder_sparse_step") * self._step("interleave_moe_layer_step")
        layers -= self._layer_list("mlp_only_layers")
        return sum((layer + 1) % step == 0 for layer in layers)

    def _output(self) -> list[_Weight]:
        if not self._family.output:
            return []
        words = -(-self._size("vocab_size") // self._gpus)
        narrow = self._hidden
        if self._config.get("word_embed_proj_dim") is not None:
            narrow = self._size("word_embed_proj_dim")
        around = [(self._hidden, narrow), (narrow, self._hidden)] if narrow != self._hidden else []
        return [*around, (words, narrow)]

    def _split(self, size: int, what: str) -> int:
        if size % self._gpus:
            raise UsageError(f"its {size} {what} do not divide among {self._gpus} GPUs.")
        return size // self._gpus

    def _step(self, key: str) -> int:
        return 1 if self._config.get(key) is None else self._size(key)

    def _layer_list(self, key: str) -> set[int]:
        layers = self._config.get(key) or []
        if not isinstance(layers, list) or not all(type(layer) is int for layer in layers):
            raise UsageError(f'"{key}" must be a list of layer numbers.')
        return set(layers)

    def _given(self, key: str) -> Any:
        values = (self._config.get(name) for name in (key, *OTHER_NAMES.get(key, ())))
        return next((value for value in values if value is not None), None)

    def _size(
        self, key: str, *, derived: int | None = None, least: int = 1, most: int = LARGEST_DIMENSION
    ) -> int:
        """`derived` stands for a null, and for a missing key if the family's default is null."""
        value, defaults = self._given(key), self._family.defaults
        if value is None and (key in self._config or key in defaults):
            value = (None if key in self._config else defaults[key]) or derived
        if value is None:
            raise UsageError(f'it has no "{key}".')
        if type(value) is float and value.is_integer():
            value = int(value)
        if type(value) is not int or not least <= value <= most:
            raise UsageError(
                f'"{key}" is {value!r:.40}, and must be a whole number from {least} to {most}.'
            )
        return value
