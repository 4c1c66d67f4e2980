"""What a service has to be given for each kind of hardware."""

from typing import NamedTuple


class Hardware(NamedTuple):
    groups: tuple[str, ...] = ()
    """The first owns its devices. The others count if the board has them."""
    address_families: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    """Patterns. Only a container has to be told."""
    folders: tuple[str, ...] = ()
    """Only a container has to be told."""
    sockets: tuple[str, ...] = ()
    """In /tmp."""
    daemon: str | None = None


HARDWARE = {
    "camera": Hardware(
        ("video", "plugdev"),
        devices=("/dev/video*", "/dev/media*", "/dev/v4l-subdev*"),
        sockets=("argus_socket", "nvscsock", "camsock"),
        daemon="nvargus-daemon.service",
    ),
    "can": Hardware(address_families=("AF_CAN",)),
    "serial": Hardware(("dialout",), devices=("/dev/ttyTHS*", "/dev/ttyUSB*", "/dev/ttyACM*")),
    "gpio": Hardware(("gpio",), devices=("/dev/gpiochip*",)),
    "i2c": Hardware(("i2c",), devices=("/dev/i2c-*",)),
    "audio": Hardware(("audio",), devices=("/dev/snd/*C[0-9]*", "/dev/snd/timer", "/dev/snd/seq")),
    "bluetooth": Hardware(("bluetooth",), ("AF_BLUETOOTH",), folders=("/run/dbus",), daemon="bluetooth.service"),
}
