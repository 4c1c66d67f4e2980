"""Changing what a board serves, as one recorded transaction."""
