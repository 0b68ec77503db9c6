"""A kernel in CuTe DSL, the Python language that CUTLASS 4 brought."""
