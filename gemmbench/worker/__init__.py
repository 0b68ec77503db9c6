"""Processes that measure in a stack: the client, the protocol and the handlers."""
