"""jetfleet's keys in pyinfra's host data."""

KEY = "jetfleet"
# The inventory's folder, where a host has come from an inventory that jetfleet read.
FOLDER_KEY = "jetfleet_folder"
# For a host with no settings: why jetfleet cannot tell how to reach it.
OBSTACLE_KEY = "jetfleet_obstacle"


class Password(str):
    """pyinfra's --debug prints the arguments of each command."""

    def __repr__(self) -> str:
        return "'***'"


class Hidden(str):
    """Stands in for a password until its host is connected to. pyinfra's debug-inventory prints all host data."""

    password: Password

    @classmethod
    def of(cls, password: Password) -> "Hidden":
        hidden = cls("***")
        hidden.password = password
        return hidden
