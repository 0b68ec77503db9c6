"""One call of each kind that a program may make, for a test to record and replay."""

import contextlib

import torch
import torch.nn.functional as F

BF16, FP16, E4M3, E5M2 = torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2
M, N, K = 48, 64, 128
MATMUL = torch.backends.cuda.matmul


@contextlib.contextmanager
def switched(owner, name, value):
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def calls_on(device):
    def t(*sizes, dtype=torch.float32):
        return torch.ones(sizes, device=device).to(dtype)

    def h(*sizes):
        return t(*sizes, dtype=BF16)

    def ends(*offsets):
        return torch.tensor(offsets, dtype=torch.int32, device=device)

    def under(owner, name, value, dtype=torch.float32, k=K):
        def call():
            with switched(owner, name, value):
                t(M, k, dtype=dtype) @ t(N, k, dtype=dtype).t()

        return call

    def fp8(scale_a, scale_b, dtype=E4M3, sizes=(M, N, K), **options):
        m, n, k = sizes
        a, b = t(m, k, dtype=dtype), t(n, k, dtype=E4M3).t()
        return torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=BF16, **options)

    def fp8_v2(scale_a, recipe_a, scale_b, recipe_b):
        a, b, kinds = t(256, 640, dtype=E4M3), t(384, 640, dtype=E4M3).t(), F.ScalingType
        recipes = getattr(kinds, recipe_a), getattr(kinds, recipe_b)
        return F.scaled_mm(a, b, scale_a, recipes[0], scale_b, recipes[1])

    def int4():
        if device == "cpu":
            packed = torch._convert_weight_to_int4pack_for_cpu(t(N, K, dtype=torch.int32), 1)
            return torch._weight_int4pack_mm_for_cpu(h(M, K), packed, 32, h(K // 32, N, 2))
        packed = torch._convert_weight_to_int4pack(t(N, K // 2, dtype=torch.uint8), 4)
        return torch._weight_int4pack_mm(h(M, K), packed, 32, h(K // 32, N, 2))

    calls = {
        "linear": lambda: F.linear(h(M, K), h(N, K), h(N)),
        "weight gradient": lambda: t(K, M, dtype=FP16).t() @ t(K, N, dtype=FP16),
        "float64": lambda: t(M, K).double() @ t(K, N).double(),
        "one row": lambda: F.linear(h(1, K), h(N, K)),
        "sliced and unaligned": lambda: h(M, 3 * K)[:, 1 : K + 1] @ h(K, N),
        "gradient of a sum": lambda: t().expand(M, K) @ t(K, N),
        "overlapping rows": lambda: t(M + K - 1).unfold(0, K, 1) @ t(K, N),
        "out": lambda: torch.mm(t(M, K), t(K, N), out=t(N, M).t()),
        "residual": lambda: torch.addmm(h(M, N), h(M, K), h(K, N)),
        "alpha and beta": lambda: torch.addmm(t(M, 1), t(M, K), t(K, N), alpha=0.3, beta=-2),
        "expanded bias": lambda: torch.addmm(t(N).expand(M, N), t(M, K), t(K, N)),
        "in place": lambda: h(M, N).addmm_(h(K, M).t(), h(K, N)),
        "in place, scaled": lambda: t(M, 2 * N)[:, :N].addmm_(t(M, K), t(K, N), beta=0.5, alpha=2),
        "into C": lambda: torch.addmm(c := t(M, N), t(K, M).t(), t(K, N), out=c),
        "gelu": lambda: torch._addmm_activation(h(N), h(M, K), h(N, K).t(), use_gelu=True),
        "relu": lambda: torch._addmm_activation(t(N), t(M, K), t(N, K).t()),
        "heads": lambda: torch.bmm(h(M, 3, K).transpose(0, 1), h(N, 3, K).permute(1, 2, 0)),
        "shared weights": lambda: torch.bmm(h(3, M, K), h(K, N).expand(3, K, N)),
        "rotary": lambda: t(1, M, 1).expand(2, M, 1) @ t(2, 1, N),
        "scores": lambda: torch.baddbmm(h(1), h(3, M, K), h(3, N, K).mT, beta=0, alpha=K**-0.5),
        "alibi": lambda: torch.baddbmm(h(3, 1, N), h(3, M, K), h(3, K, N), alpha=0.125),
        "batches in place": lambda: t(3, M, N).baddbmm_(t(3, M, K), t(3, K, N)),
        "added batches": lambda: torch.addbmm(h(M, N), h(5, M, K), h(5, K, N)),
        "mv": lambda: h(M, K) @ h(K),
        "addmv": lambda: torch.addmv(t(M), t(K, M).t(), t(K), alpha=3),
        "dot": lambda: t(K) @ t(K),
        "int8": lambda: torch._int_mm(t(M, K, dtype=torch.int8), t(N, K, dtype=torch.int8).t()),
        "int8 weights": lambda: torch._weight_int8pack_mm(h(M, K), t(N, K, dtype=torch.int8), h(N)),
        "int4 weights": int4,
        "fp8": lambda: fp8(t(), t(1), dtype=E5M2, bias=h(N)),
        "fp8 by row": lambda: fp8(t(M, 1), t(1, N), use_fast_accum=True),
        "experts": lambda: torch._grouped_mm(h(M, K), h(3, N, K).mT, ends(17, 17, M)),
        "padded experts": lambda: torch._grouped_mm(h(M, K), h(3, K, N), ends(8, 24, 32)),
        "experts' gradient": lambda: torch._grouped_mm(h(K, M).t(), h(K, N), ends(32, 48, K)),
        "an idle expert": lambda: torch._grouped_mm(h(K, M).t(), h(K, N), ends(37, 37, K - 3)),
        "experts' columns": lambda: torch._grouped_mm(h(3, M, K), h(N, K).t(), ends(16, 48, N)),
        "even experts": lambda: torch._grouped_mm(h(3, M, K), h(3, N, K).mT),
    }
    if device == "cpu":
        return calls | {"no oneDNN": under(torch.backends.mkldnn, "enabled", False, BF16)}
    rows, squares = "BlockWise1x128", "BlockWise128x128"
    return calls | {
        "long sums": lambda: h(16, 16384) @ h(16384, N),
        "long float16 sums": lambda: t(8, 65536, dtype=FP16) @ t(65536, 24, dtype=FP16),
        "tf32": under(MATMUL, "fp32_precision", "tf32"),
        "full sums": under(MATMUL, "allow_bf16_reduced_precision_reduction", False, BF16, 8192),
        "float16 sums": under(MATMUL, "allow_fp16_accumulation", True, FP16, 8192),
        "wide output": lambda: torch.mm(h(K, M).t(), h(K, N), out_dtype=torch.float32),
        "fp8 blocks": lambda: fp8(t(4, 256).t(), t(3, 4).t(), sizes=(256, 384, 512)),
        "fp8 v2": lambda: fp8_v2(t(256, 1), "RowWise", t(1, 384), "RowWise"),
        "fp8 v2 blocks": lambda: fp8_v2(t(5, 256).t(), rows, t(3, 8).t(), squares),
        "fp8 v2 thin blocks": lambda: fp8_v2(t(5, 256).t(), rows, t(5, 384).t(), rows),
        "fp8 experts": lambda: torch._scaled_grouped_mm(
            t(M, K, dtype=E4M3), t(3, N, K, dtype=E4M3).mT, t(M), t(3, N), ends(16, 32, M)
        ),
    }
