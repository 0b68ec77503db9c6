"""Showing verdicts: the terminal and the site."""
