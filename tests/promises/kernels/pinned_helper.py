def dequantised(codes, scales, zeros=None):
    group = len(codes) // len(scales)
    weights = codes * scales.float().repeat_interleave(group, 0)
    return weights if zeros is None else weights + zeros.float().repeat_interleave(group, 0)
