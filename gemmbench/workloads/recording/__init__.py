"""Recording the products of a running program. It needs only torch and the standard library."""
