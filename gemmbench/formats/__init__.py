"""How operands are stored: one file for each format."""
