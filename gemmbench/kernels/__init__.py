"""Ways to compute it: one folder for each library."""
