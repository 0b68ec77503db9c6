"""A workload's products, each through the torch operator that the model called."""
