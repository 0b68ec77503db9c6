"""References, budgets, probes and diagnosis."""
