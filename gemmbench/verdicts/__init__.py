"""Decisions drawn from measurements. Pure functions only."""
