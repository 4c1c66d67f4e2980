"""An example of a jetfleet plugin. docs/plugins.md goes through it."""
