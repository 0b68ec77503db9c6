"""Plain data, which crosses between processes and into files."""
