"""What a workstation that is not Linux would meet."""

import subprocess
import sys
import tarfile

from jetfleet.files.helper.store import source
from tests import toolchains


def test_windows_gets_one_line():
    script = (
        "import sys, runpy; sys.platform = 'win32'; sys.modules['resource'] = None; runpy.run_module('jetfleet.cli')"
    )
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "jetfleet needs Linux or macOS. On Windows, run it in WSL.\n")


def test_archive_is_unpacked_by_the_tar_of_macos(tmp_path):
    bsdtar = toolchains.bsdtar()
    with tarfile.open(tmp_path / "source.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("from-1970"))

    def run(command):
        subprocess.run([bsdtar if word == "tar" else word for word in command], check=True)

    source.extract(str(tmp_path / "source.tar.gz"), str(tmp_path / "tree"), run)
    assert (tmp_path / "tree/from-1970").stat().st_mtime > 0
