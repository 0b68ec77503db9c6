"""Files, processes, errors and progress: what any program needs."""
