"""Workloads and shapes, from programs, traces, models, lists and tables."""
