"""What formats are built from. Only draws.py imports torch before it is used."""
