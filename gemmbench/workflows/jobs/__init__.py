"""Running work as jobs, on this host's GPUs or on a Slurm cluster, and merging what they give."""
