"""Kernels built against the CUTLASS under test."""
