"""The known traps of a Jetson, as `jetfleet doctor` reports them."""
