"""Inputs whose right answer is known exactly, and what their failures mean."""
