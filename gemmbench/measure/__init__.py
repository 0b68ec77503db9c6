"""Judging and timing kernels, in workers."""
