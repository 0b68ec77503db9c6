"""A model's products, from running its transformers class with no weights."""
