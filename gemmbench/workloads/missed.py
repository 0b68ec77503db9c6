"""Operators that multiply matrices, or may, in a way that cannot be replayed."""

import re

ATTENTION = "fused attention"
CUSTOM = "custom operator"
NOT_DENSE = "sparse or nested operands"
_ATEN = {
    ATTENTION: (
        r"_scaled_dot_product_(?!attention_math)\w+|_(flash|efficient|cudnn)_attention_\w+ward"
    ),
    "convolution": r"_?convolution|convolution_backward|conv_tbc",
    "recurrent layer": r"_cudnn_rnn(_backward)?|mkldnn_rnn_layer(_backward)?",
    NOT_DENSE: r"_cslt_sparse_mm|_sparse_semi_structured_(mm|addmm|linear)|_?sparse\w+addmm",
    "no replay for this operator": (
        r"addr_?|mkldnn_linear(_backward)?|_mixed_dtypes_linear|_foreach_mm|_dyn_quant_matmul_4bit"
        r"|_weight_int4pack_mm_with_scales_and_zeros"
    ),
}
# torch's own namespaces, for collectives and bookkeeping.
_MULTIPLIES_NOTHING = re.compile(
    r"prims?|_?c10d\w*|_dtensor|fsdp|profiler|inductor|autograd|torch|streams|debugprims|export"
)


def why_missed(qualified_name: str) -> str | None:
    """For a name such as aten::convolution. None for a product, or what multiplies nothing."""
    namespace, _, name = qualified_name.partition("::")
    if namespace == "aten":
        return next((why for why, names in _ATEN.items() if re.fullmatch(names, name)), None)
    is_operator = namespace.isidentifier() and name.isidentifier()
    return CUSTOM if is_operator and not _MULTIPLIES_NOTHING.fullmatch(namespace) else None
