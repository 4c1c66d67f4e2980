"""The immutable folders under /opt/jetfleet, and the links that name them."""
