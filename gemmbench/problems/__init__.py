"""What to compute: shapes, number formats, inputs and the reference."""
