"""The parts of `gemmbench nightly`."""
