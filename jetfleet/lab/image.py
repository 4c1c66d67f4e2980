"""The root file system that every device starts from, and an apt repository to go with it."""

import shutil
from pathlib import Path

from jetfleet.lab.cache import cached
from jetfleet.lab.system import run, say

SUITE = "bookworm"
INSTALLED = (
    "systemd systemd-sysv dbus openssh-server sudo python3 libpython3.11 ca-certificates curl procps iproute2 "
    "build-essential cmake git ccache"
)
# In the repository but not on the boards, so that a first deploy has real work for apt.
AVAILABLE = "ninja-build nginx-light python3-apt python3-dev docker.io docker-registry"
SETUP = """
useradd --create-home --shell /bin/bash --groups sudo,video nvidia
groupadd --system --force render
rm -f /etc/ssh/ssh_host_* /etc/apt/sources.list /etc/machine-id /var/lib/dbus/machine-id
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer \
    e2scrub_reap.service fstrim.timer console-getty.service
"""


def base_image() -> Path:
    """A folder with `root`, `apt`, and the registry's package unpacked in `registry`."""
    return cached("image", (SUITE, INSTALLED, AVAILABLE, SETUP), _build)


def layer(*packages: str) -> Path:
    """A folder with `root`: what installing the packages adds to the image. It spares a test the wait."""
    image = base_image()

    def install(folder: Path) -> None:
        for name in ("root", "work", "merged"):
            (folder / name).mkdir()
        script = """
            mount -t overlay overlay -o "lowerdir=$1/root,upperdir=$2/root,workdir=$2/work" "$2/merged"
            mount --bind "$1/apt" "$2/merged/mnt"
            mount --bind /dev "$2/merged/dev"
            echo 'deb [trusted=yes] file:/mnt ./' > "$2/merged/etc/apt/sources.list"
            exec chroot "$2/merged" sh -c "apt-get update && apt-get install --yes --no-install-recommends $3"
        """
        shell = ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-ec", script, "sh"]
        run("unshare", "--mount", *shell, image, folder, " ".join(packages))

    return cached("layer", (image, packages), install)


def index_packages(image_root: Path, repository: Path) -> None:
    """Write a folder's apt index with the image's own tools, which the host may lack."""
    mount = 'mount --bind "$1" "$2/mnt" && exec chroot "$2" sh -c "cd /mnt && dpkg-scanpackages -m . > Packages"'
    run("unshare", "--mount", "sh", "-c", mount, "sh", repository, image_root)


def _build(folder: Path) -> None:
    say("building the device image (about two minutes, once)")
    root, repository = folder / "root", folder / "apt"
    repository.mkdir()
    run(
        "mmdebstrap",
        "--mode=root",
        "--variant=minbase",
        f"--include={INSTALLED}",
        "--dpkgopt=force-unsafe-io",
        f'--customize-hook=chroot "$1" apt-get install --yes --download-only {AVAILABLE}',
        f'--customize-hook=cp "$1"/var/cache/apt/archives/*.deb {repository}',
        SUITE,
        root,
    )
    run("chroot", root, "sh", "-ec", SETUP)
    shutil.rmtree(root / "etc/apt/sources.list.d")
    (root / "etc/apt/sources.list.d").mkdir()
    run("dpkg-deb", "--extract", next(repository.glob("docker-registry_*.deb")), folder / "registry")
    index_packages(root, repository)
