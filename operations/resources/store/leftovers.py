from jetfleet.engine.room import Room


class NoLeftovers(Room):
    """What `jetfleet prune` wants, however much room there is."""

    def reason(self, size: str) -> str:
        return f"no release uses it ({size})"
