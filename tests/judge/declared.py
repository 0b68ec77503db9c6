"""Right kernels for any declaration, written from docs/kernels.md and from nothing in the judge."""

import itertools

import torch
from torch.nn import functional

import gemmbench

FP8 = "float8_e4m3fn"
ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
}


def e2m1(codes):
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=codes.device)
    return torch.cat([sizes, -sizes])[codes.long()]


def e8m0(scales):
    return torch.exp2(scales.double() - 127).float()


def each(scales, rows, columns, like):
    """A block's scale for each of its elements."""
    spread = scales.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)
    return spread[: len(like), : like.shape[1]]


def down(scales, codes):
    return scales.float().repeat_interleave(len(codes) // len(scales), 0)


def int8(a, b):
    return (a.double() @ b.double()).int()


def scaled(a, b, scale_a, scale_b):
    return a.float() @ b.float() * scale_a * scale_b


def w8a8(a, b, scale_a, scale_b, zero_a=0):
    return (int8(a, b) - zero_a * b.int().sum(0)) * (scale_a * scale_b)


def blocks(a, b, scale_a, scale_b, block=(1, 128, 128)):
    (rows, columns, depth), total = block, 0
    for index, start in enumerate(range(0, len(b), depth)):
        part = a[:, start : start + depth].float() @ b[start : start + depth].float()
        total = total + part * each(scale_a[:, index, None] * scale_b[index], rows, columns, part)
    return total


def mx(a, b, scale_a, scale_b):
    """As Triton does on Hopper: each operand is scaled in bfloat16."""
    a, b = (e2m1(x) if x.dtype == torch.uint8 else x.float() for x in (a, b))
    a, b = a * each(e8m0(scale_a), 1, 32, a), b * down(e8m0(scale_b), b)
    return a.bfloat16().float() @ b.bfloat16().float()


def nvfp4(a, b, scale_a, scale_b, tensor_a, tensor_b):
    a, b = e2m1(a) * each(scale_a, 1, 16, a), e2m1(b) * down(scale_b, b)
    return a @ b * (tensor_a * tensor_b)


def by_weights(a, weights):
    """They are rounded to the activations' type, as before a tensor core."""
    return a.float() @ (weights if a.element_size() == 1 else weights.to(a.dtype).float())


def uint4(a, codes, scales, points=None):
    points = 8 if points is None else down(points, codes)
    return by_weights(a, (codes.float() - points) * down(scales, codes))


def int4(a, codes, scales, zeros):
    return by_weights(a, codes * down(scales, codes) + down(zeros, codes))


def int8_weights(a, codes, scales):
    return by_weights(a, codes * scales.float())


def mxfp4_weights(a, codes, scales):
    return by_weights(a, e2m1(codes) * down(e8m0(scales), codes))


def nvfp4_weights(a, codes, scales, tensor_scale):
    return by_weights(a, e2m1(codes) * down(scales, codes) * tensor_scale)


def dense(a, b):
    return a @ b if a.dtype == torch.float64 else a.float() @ b.float()


BF16 = {"dtype": "bfloat16"}
# Each with its plain product in float32, and how many of its operands are A's, by position.
FORMATS = {
    "float32": ({"dtype": "float32"}, dense, {0}),
    "bfloat16": (BF16, dense, {0}),
    "float16": ({"dtype": "float16"}, dense, {0}),
    "fp8": ({"dtype": FP8}, scaled, {0, 2}),
    "fp8 by row": ({"dtype": "float8_e5m2", "b_dtype": FP8, "scaling": "row"}, scaled, {0, 2}),
    "fp8 blocks": ({"dtype": FP8, "scaling": "block"}, blocks, {0, 2}),
    "fp8 e8m0 blocks": (
        {"dtype": FP8, "scaling": "block", "block": (1, 64, 256), "scale_dtype": "e8m0"},
        lambda *operands: blocks(*operands, block=(1, 64, 256)),
        {0, 2},
    ),
    "int8": ({"dtype": "int8"}, int8, {0}),
    "w8a8": ({"dtype": "int8", "scaling": "row"}, w8a8, {0, 2}),
    "w8a8 static": ({"dtype": "int8", "scaling": "tensor", "zero_point": True}, w8a8, {0, 2, 4}),
    "w8a8 dynamic": ({"dtype": "int8", "scaling": "row", "zero_point": True}, w8a8, {0, 2, 4}),
    "mxfp8": ({"dtype": "mxfp8"}, mx, {0, 2}),
    "mxfp4": ({"dtype": "mxfp4"}, mx, {0, 2}),
    "nvfp4": ({"dtype": "nvfp4"}, nvfp4, {0, 2, 4}),
    "int4": (BF16 | {"weights": "int4"}, int4, {0}),
    "uint4": ({"dtype": "float16", "weights": "uint4"}, uint4, {0}),
    "uint4 symmetric": (BF16 | {"weights": "uint4", "zeros": False, "group": 32}, uint4, {0}),
    "int8 weights": (BF16 | {"weights": "int8"}, int8_weights, {0}),
    "mxfp4 weights": (BF16 | {"weights": "mxfp4"}, mxfp4_weights, {0}),
    "nvfp4 weights": ({"dtype": "float16", "weights": "nvfp4"}, nvfp4_weights, {0}),
}


def spans(offsets):
    return list(itertools.starmap(slice, itertools.pairwise([0, *offsets.tolist()])))


def twin(format, product=None, **more):
    """A kernel of this format and these further declarations. `product` replaces the right one."""
    storage, right, of_a = FORMATS[format]
    product, declared = product or right, storage | more
    dtype = gemmbench.kernel(**declared)(lambda out: None).operation.output.dtype
    step = (lambda x: x) if declared.get("fused", True) else (lambda x: x.to(dtype))

    def group(operands, index, rows):
        return [
            (x[rows] if x.dim() else x) if place in of_a else x[index]
            for place, x in enumerate(operands)
        ]

    def run(*operands, out):
        operands = list(operands)
        bias = operands.pop() if declared.get("bias") else None
        if declared.get("op") == "batched":
            total = torch.stack([product(*parts) for parts in zip(*operands, strict=True)])
        elif declared.get("op") == "grouped":
            rows = spans(operands.pop())
            total = torch.cat([product(*group(operands, *each)) for each in enumerate(rows)])
            if bias is not None:
                bias = torch.cat(
                    [b.expand(r.stop - r.start, -1) for b, r in zip(bias, rows, strict=True)]
                )
        else:
            total = product(*operands)
        total = total.float() if dtype.is_floating_point and total.dtype == torch.int32 else total
        total = step(total) if bias is None else step(step(total) + bias)
        total = ACTIVATIONS[declared.get("activation")](total)
        out.copy_(total + out if declared.get("accumulate") else total)

    name = " ".join([format, *(f"{key}={value}" for key, value in more.items())])
    return gemmbench.kernel(name=name, **declared)(run)


def _twins():
    gelu = {"bias": True, "activation": "gelu_tanh"}
    # Every format, and between them every operation and epilogue.
    yield twin("fp8 blocks")
    yield twin("fp8 e8m0 blocks", op="grouped")
    yield twin("fp8", op="batched", bias=True, out_dtype="float16")
    yield twin("fp8 by row", op="grouped", bias=True, activation="silu")
    yield twin("int8")
    yield twin("int8", op="batched", accumulate=True)
    yield twin("w8a8", **gelu)
    yield twin("w8a8 static", op="batched")
    yield twin("w8a8 dynamic", bias=True, out_dtype="float16", strided_scales=True)
    yield twin("mxfp8", out_dtype="float32")
    yield twin("mxfp4", activation="gelu")
    yield twin("nvfp4", op="grouped", align=(16, 1, 1))
    yield twin("int4", op="grouped")
    yield twin("uint4")
    yield twin("uint4 symmetric", bias=True, activation="relu")
    yield twin("int8 weights", bias=True, fused=False)
    yield twin("mxfp4 weights", op="grouped", bias=True)
    yield twin("nvfp4 weights")
    yield twin("bfloat16", **gelu)
    yield twin("bfloat16", op="batched", b_layout="column")
    yield twin("bfloat16", op="grouped")
    yield twin("bfloat16", a_layout="column", accumulate=True, out_dtype="float32")
    yield twin("float16", bias=True, activation="gelu", fused=False)
    yield twin("float32", bias=True, activation="silu")


TWINS = {kernel.spec.name: kernel for kernel in _twins()}
