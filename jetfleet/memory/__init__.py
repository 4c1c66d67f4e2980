"""Estimates of what services take of a board's memory."""
