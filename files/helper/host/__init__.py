"""The board itself: what it is, and its packages, accounts, Docker and system settings."""
