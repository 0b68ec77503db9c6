"""Deliberate changes, which asv.conf.json lists, and `compare` and `nightly` let through."""

from gemmbench.workflows.accepted.alarms import alarms_on_record
from gemmbench.workflows.accepted.entries import reasons_of

__all__ = ["alarms_on_record", "reasons_of"]
