"""Kernels compiled by the Triton under test."""
