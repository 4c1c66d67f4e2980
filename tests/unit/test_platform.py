import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetfleet.jetson.platform import NotSupported, parse_l4t, parse_module, parse_soc
from tests.unit.boards import platform, toolkit


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("thor", ("38.4.0", "7.1", "tegra264", "110", "Thor T5000")),
        ("orin-jp72", ("39.2.0", "7.2", "tegra234", "87", "AGX Orin")),
        ("orin-nano", ("36.4.4", "6.2.1", "tegra234", "87", "Orin Nano")),
        ("xavier-nx", ("35.6.0", "5.1.4", "tegra194", "72", "Xavier NX")),
        ("tx2", ("32.7.6", "4.6.6", "tegra186", "62", "TX2")),
        ("nano", ("32.7.6", "4.6.6", "tegra210", "53", "Nano")),
    ],
)
def test_board_is_recognised(kind, expected):
    board = platform(kind)
    assert (board.l4t, board.jetpack, board.soc, board.cuda_arch, board.module) == expected
    assert board.warnings == ()


@pytest.mark.parametrize(
    ("release", "package", "l4t"),
    [
        ("# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n# KERNEL_VARIANT: oot\n", "36.4.0-1", "36.4.3"),
        ("# R32 (release), REVISION: 2, GCID: 1, BOARD: t186ref", None, "32.2.0"),
        (None, "35.4.1-20230801124926", "35.4.1"),
        ("", "38.2-1", "38.2.0"),
        ("edited by hand", None, None),
    ],
)
def test_l4t(release, package, l4t):
    assert parse_l4t(release, package) == l4t


@pytest.mark.parametrize(
    ("compatible", "soc", "module"),
    [
        ("nvidia,p3768-0000+p3767-0000\0", "tegra234", "Orin NX"),
        ("acme,carrier\0nvidia,tegra23x\0", "tegra234", None),
        ("nvidia,jetson-nano\0nvidia,tegra210b01\0", "tegra210", None),
        ("raspberrypi,5-model-b\0brcm,bcm2712\0", None, None),
    ],
)
def test_device_tree(compatible, soc, module):
    assert (parse_soc(compatible), (parse_module(compatible) or (None, None))[1]) == (soc, module)


@pytest.mark.parametrize(
    ("kind", "toolkits", "link", "chosen"),
    [
        ("orin-nano", [toolkit("12.2"), toolkit("12.6")], "/usr/local/cuda-12.2", ("12.2", True)),
        ("orin-nano", [toolkit("12.6"), toolkit("12.9")], "/usr/local/cuda-9", ("12.6", True)),
        ("orin-nano", [toolkit("12.6", cublas=False)], "/usr/local/cuda-12.6", ("12.6", False)),
        ("thor", [toolkit("12.8")], "/usr/local/cuda-12.8", ("13.0", False)),
        ("xavier-nx", [toolkit("13.0"), toolkit("12.2")], None, ("11.4", False)),
        ("orin-nano", [toolkit("12.6", nvml=False)], "/usr/local/cuda-12.6", ("12.6", False)),
        ("orin-nano", [toolkit("12.2"), toolkit("12.4"), toolkit("13.0")], "/usr/local/cuda-13.0", ("12.4", True)),
    ],
)
def test_toolkit(kind, toolkits, link, chosen):
    found = platform(kind, toolkits=toolkits, cuda_link=link).toolkit
    assert (found.version, found.installed) == chosen


def test_unknown_patch_release_is_a_warning():
    board = platform(release="# R36 (release), REVISION: 4.5", packages={"libnvinfer10": "10.3.0.30-1+cuda12.5"})
    assert (board.jetpack, board.tensorrt) == ("6.2.1", "10.3.0")
    assert board.warnings == ("L4T 36.4.5 is not a release that jetfleet knows; treating it as 36.4.4.",)


@given(st.sampled_from(["release", "model", "compatible", "os_release"]), st.none() | st.text())
def test_any_text_from_a_device_gives_a_board_or_a_refusal(fact, text):
    try:
        assert platform(**{fact: text}).cuda_arch == "87"
    except NotSupported:
        assert fact in ("release", "compatible")


def test_newer_toolkit_is_used_with_a_driver_that_runs_it():
    toolkits = [toolkit("11.4"), toolkit("12.2")]
    assert platform("xavier-nx", toolkits=toolkits, cuda_link=None, driver="12.2").toolkit.version == "12.2"
