"""numpy's kernels."""
