import re

import pytest

from jetfleet.pins.gguf_names import choose
from tests.unit.boards import release_of

FILES = [
    *(f"M-{quant}.gguf" for quant in ("Q2_K", "Q2_K_L", "Q4_K_M", "UD-Q4_K_M", "BF16", "F16")),
    *("mmproj-F16.gguf", "README.md", "Q8_0/M-Q8_0-00002-of-00002.gguf", "Q8_0/M-Q8_0-00001-of-00002.gguf"),
    *("M-Q6_K-00001-of-00002.gguf", "A-Q5_0.gguf", "B-Q5_0.gguf"),
]
# Each of these is in systemd 237's manual, and none filters devices, /sys or executable memory.
SAFE_DIRECTIVES = """
    Description After RequiresMountsFor StartLimitIntervalSec WantedBy
    User SupplementaryGroups StateDirectory StateDirectoryMode WorkingDirectory EnvironmentFile UMask
    CacheDirectory CacheDirectoryMode ExecStartPre ExecStart ExecStartPost
    Restart RestartSec TimeoutStartSec TimeoutStopSec
    NoNewPrivileges CapabilityBoundingSet ProtectSystem ProtectHome PrivateTmp ProtectControlGroups
    RestrictAddressFamilies RestrictNamespaces RestrictRealtime LockPersonality
"""


@pytest.mark.parametrize(
    ("quant", "chosen"),
    [
        ("Q2_K", ["M-Q2_K.gguf"]),
        ("q4_k_m", ["M-Q4_K_M.gguf"]),
        ("UD-Q4_K_M", ["M-UD-Q4_K_M.gguf"]),
        ("F16", ["M-F16.gguf"]),
        ("Q8_0", ["Q8_0/M-Q8_0-00001-of-00002.gguf", "Q8_0/M-Q8_0-00002-of-00002.gguf"]),
        ("B-Q5_0.gguf", ["B-Q5_0.gguf"]),
    ],
)
def test_quantisation_is_found(quant, chosen):
    assert choose(FILES, quant) == chosen


@pytest.mark.parametrize(("quant", "said"), [("Q3_K", "has no Q3_K"), ("Q5_0", "several"), ("Q6_K", "lacks")])
def test_quantisation_is_not_guessed(quant, said):
    with pytest.raises(ValueError, match=said):
        choose(FILES, quant)


@pytest.mark.parametrize("runtime", ["llama_cpp", "llamafarm", "edge_llm"])
def test_unit_suits_jetpack_4_and_leaves_the_gpu_in_sight(tmp_path, runtime):
    used = set(
        re.findall(
            r"^(\w+)=", release_of(tmp_path, "thor", {"runtime": runtime, "model": "a/b"}).record["unit"], re.MULTILINE
        )
    )
    assert "ExecStart" in used and used <= set(SAFE_DIRECTIVES.split())


@pytest.mark.parametrize(("kind", "mebibytes"), [("orin-nano", "0"), ("thor", "2048")])
def test_prompt_cache_suits_the_board(tmp_path, kind, mebibytes):
    assert (
        release_of(tmp_path, kind, {"runtime": "llama_cpp", "model": "a/b"}).variables["LLAMA_ARG_CACHE_RAM"]
        == mebibytes
    )


@pytest.mark.parametrize("sidecar", ["MTP/mtp-M", "dflash-M", "eagle3-M", "dspark-M", "M-imatrix", "MMPROJ-M"])
def test_sidecar_is_no_model(sidecar):
    files = ["M-MTP-Q8_0.gguf", f"{sidecar}-Q8_0.gguf", f"{sidecar}-Q4_0.gguf"]
    assert choose(files, "Q8_0") == ["M-MTP-Q8_0.gguf"] and choose(files, files[2]) == [files[2]]
    with pytest.raises(ValueError, match="has no Q4_0"):
        choose(files, "Q4_0")
