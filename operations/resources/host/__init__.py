"""What belongs to the board itself: packages, accounts, Docker and system settings."""
