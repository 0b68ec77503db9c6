"""One training step of a four-layer Llama in bfloat16, replayed as `gemmbench capture` recorded it."""

import gemmbench

globals().update(gemmbench.Suite(workload="benchmarks/llama-step.json").benchmarks())
