"""The failures that a user is meant to read."""


class JetfleetError(Exception):
    """Its text names what was found, what is wanted and the fix."""


class InventoryError(JetfleetError):
    """Bad input. Raised before any device changes, and ends the whole run."""


class HostError(JetfleetError):
    """One device's trouble. The other devices go on."""


class Blocked(HostError):
    """The board as it stands rules a change out. An earlier operation of the same run may still clear the way."""


class RolledBack(HostError):
    """A new release failed, and the one before it is serving."""


class Unreachable(HostError):
    """The device does not answer, or stopped answering."""


class NoAnswer(Unreachable):
    """The device is off or out of range, unlike one that refuses the login or has the wrong host key."""
