"""A training step of a four-layer Llama in bfloat16, as `gemmbench capture` recorded it on a GPU.

Its products are replayed on the torch and cublas lines. docs/figures.md has the model's sizes.
"""

import gemmbench

globals().update(gemmbench.Suite(workload="benchmarks/llama-step.json").benchmarks())
