"""The built-in kernels: one file or folder for each library. backend.py says what one offers."""
