"""Connecting to a host as `ssh HOST` would: OpenSSH reads the user's files, and paramiko makes the connection."""
