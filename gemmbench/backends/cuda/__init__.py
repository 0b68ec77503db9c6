"""Loading compiled CUDA kernels, and one that uses no library."""
