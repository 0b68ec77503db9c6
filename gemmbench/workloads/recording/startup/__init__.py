"""What `gemmbench capture` puts on a program's PYTHONPATH. Any module here hides its namesake."""
