"""Finding the point at which a case changed."""
