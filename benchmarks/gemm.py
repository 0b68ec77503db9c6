"""Every built-in kernel, on the default problems. `gemmbench list` shows the cases.

Each kernel gets time_gemm, track_ratio and track_error, and each Triton kernel also track_launch
and track_compile. To track others: Suite("kernels.py", gpu_shapes=[...], cpu_shapes=[...]).
"""

import gemmbench

globals().update(gemmbench.Suite().benchmarks())
