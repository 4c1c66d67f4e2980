"""Looking after a board that is deployed: its state, its logs, and removing what is no longer wanted."""
