"""What a kernel is: the decorator, and the fingerprint."""
