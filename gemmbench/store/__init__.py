"""The results folder."""

from gemmbench.store.measurements import add, commits, read_all, read_file, read_place

__all__ = ["add", "commits", "read_all", "read_file", "read_place"]
