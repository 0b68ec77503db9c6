"""What each command does: typed values in, typed results out."""
