"""The built-in kernels: one folder for each library."""
