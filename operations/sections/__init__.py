"""The keys under `jetfleet` that come to resources on a board. Each has an entry point."""
