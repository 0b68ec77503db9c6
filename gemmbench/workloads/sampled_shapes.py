"""Seeded random shapes, such as a language model runs: any count of tokens, in a real layer."""

import random
from typing import NamedTuple

from gemmbench.model.problem import Problem

SAMPLE_SIZE, MOST_TOKENS = 48, 8192
# Where reading the weights is all the work.
_DECODING_TOKENS, _MANY_WEIGHTS = 16, 2**25


class _Model(NamedTuple):
    hidden: int
    queries: int  # of all heads together
    keys: int
    mlp: int
    gated: bool = True

    @property
    def layers(self) -> list[tuple[int, int]]:
        """N and K of its four projections, fused as serving engines fuse them."""
        return [
            (self.queries + 2 * self.keys, self.hidden),
            (self.hidden, self.queries),
            (self.mlp * (2 if self.gated else 1), self.hidden),
            (self.hidden, self.mlp),
        ]


# From each model's published config.json.
_MODELS = {
    "GPT-2": _Model(768, 768, 768, 3072, gated=False),
    "Llama 3.2 1B": _Model(2048, 2048, 512, 8192),
    "Qwen3 30B, with one expert": _Model(2048, 4096, 512, 768),
    "Phi-3 mini": _Model(3072, 3072, 3072, 8192),
    "Qwen2.5 7B": _Model(3584, 3584, 512, 18944),
    "Gemma 2 9B": _Model(3584, 4096, 2048, 14336),
    "Llama 3 8B": _Model(4096, 4096, 1024, 14336),
    "Qwen3 32B": _Model(5120, 8192, 1024, 25600),
    "Llama 3 70B": _Model(8192, 8192, 1024, 28672),
    "Llama 3 70B, on one of eight GPUs": _Model(8192, 1024, 128, 3584),
}


def sample(
    seed: int, size: int = SAMPLE_SIZE, *, most_tokens: int = MOST_TOKENS, least_weights: int = 0
) -> tuple[Problem, ...]:
    """M is log-uniform, with one in each equal slice of its range, so that no seed is lopsided."""
    draw = random.Random(seed).random  # the one method whose values every Python keeps
    every = (layer for model in _MODELS.values() for layer in model.layers)
    layers = sorted({(n, k) for n, k in every if n * k >= least_weights})
    problems: dict[Problem, None] = {}
    while len(problems) < size:
        m = round(most_tokens ** ((len(problems) + draw()) / size))
        n, k = layers[int(draw() * len(layers))]
        problems[Problem.parse(f"{m}x{n}x{k}")] = None
    return tuple(problems)


def decoding_sample(seed: int, size: int = 12) -> tuple[Problem, ...]:
    return sample(seed, size, most_tokens=_DECODING_TOKENS, least_weights=_MANY_WEIGHTS)


def is_decoding(problem: Problem) -> bool:
    m, n, k = problem.shape
    return m <= _DECODING_TOKENS and n * k >= _MANY_WEIGHTS
