"""Plans and applies resources on one host. It knows no kind of resource by name."""
