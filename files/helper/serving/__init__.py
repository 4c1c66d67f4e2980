"""Services: their releases, the health gate, the switch and the gateway."""
