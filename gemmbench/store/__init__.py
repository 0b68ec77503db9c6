"""The results folder."""

from gemmbench.store.measurements import add, read_all, read_file, read_place

__all__ = ["add", "read_all", "read_file", "read_place"]
