"""Samplers, paired rounds and controls."""
