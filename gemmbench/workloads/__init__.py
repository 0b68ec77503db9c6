"""Shapes from lists, tables, models and traces."""
