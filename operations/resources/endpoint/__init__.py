"""The fleet's one address."""
