"""Runtimes: functions from a service's settings and a board to resources. Each has an entry point."""
