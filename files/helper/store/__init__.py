"""The immutable folders under /opt/jetfleet, and how each kind is made."""
