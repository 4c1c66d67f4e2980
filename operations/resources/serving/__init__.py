"""Services and their gateway."""
