import pytest

from jetfleet.errors import InventoryError
from tests.unit.boards import release_of

RECIPE = """
    recipe_version: "1"
    name: Test
    container: vllm-node
    defaults: {port: 8100, tensor_parallel: 2, share: 0.8}
    env: {FLAG: 1}
    command: |
      # A comment
      EXTRA=yes vllm serve a/b --port {port} \\
        --gpu_memory_utilization={share} -tp {tensor_parallel} \\
        --speculative-config '{{"method": "mtp"}}' \\
        --distributed-executor-backend ray
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_recipe_becomes_settings_that_the_inventory_overrides(save, tmp_path, ending):
    save(("\ufeff" + save(RECIPE, "r.yaml").read_text().replace("\n", ending)).encode(), "r.yaml")
    release = release_of(tmp_path, "thor", {"runtime": "vllm", "recipe": "r.yaml", "port": 8200, "args": ["--x"]})
    command = " ".join(release.command)
    assert command.endswith('--speculative-config {"method": "mtp"} --x') and "-tp" not in command
    assert (
        "--served-model-name a/b c --host 127.0.0.1 --port 8200 " in command
        and "--gpu-memory-utilization 0.8 " in command
    )
    assert release.variables.items() >= {"FLAG": "1", "EXTRA": "yes"}.items()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("name: Test", "cluster_only: true", "for a cluster only"),
        ("{port}", "{prot}", "no default for 'prot'"),
        ("{tensor_parallel}", "2", "needs 2 GPUs"),
        ("# A comment", "pip install x", "needs a shell"),
        ("a/b", "$MODEL", "needs a shell"),
        ("vllm serve", "python -m sglang", "not `vllm serve`"),
        ("name: Test", "mods: [mods/gone]", "mods/gone/run.sh, which is not there"),
        ('"1"', '"2"', "recipe_version 2"),
        ("tensor_parallel: 2", "tensor_parallel: 4", "is for 4 boards"),
        ("vllm-node", "vllm-node-mxfp4", r"its own build of vLLM \(vllm-node-mxfp4\)"),
        ("name: Test", "build_args: [--tf5]", "its own build of vLLM"),
    ],
)
def test_recipe_is_refused_by_name(save, tmp_path, old, new, said):
    save(RECIPE.replace(old, new), "r.yaml")
    with pytest.raises(InventoryError, match=said):
        release_of(tmp_path, "thor", {"runtime": "vllm", "recipe": "r.yaml"})


def test_recipe_gets_nothing_that_it_did_not_ask_for(save, tmp_path):
    save(RECIPE.replace("--port {port}", "--load-format instanttensor"), "r.yaml")
    service = {"runtime": "vllm", "recipe": "r.yaml"}
    command = " ".join(release_of(tmp_path, "thor", service).command)
    assert [
        word for word in ("max-model-len", "prefix-caching", "load-format", "instanttensor") if word in command
    ] == []
    assert "instanttensor" in release_of(tmp_path, "thor", service | {"image": "own/vllm"}).command


@pytest.mark.parametrize(
    "args",
    [
        ["--speculative-config", '{"method": "dflash", "model": "z/D-Flash"}'],
        ['--speculative_config={"model":"z/D-Flash"}'],
        ["-sc.model", "z/D-Flash"],
        ["--spec-model=z/D-Flash"],
    ],
)
def test_draft_model_is_provisioned_however_it_is_named(tmp_path, args):
    release = release_of(tmp_path, "thor", {"runtime": "vllm", "model": "a/b", "args": args})
    (links,) = [path for path in release.record["needs"] if path.startswith("links/")]
    assert release.command[-1] == args[-1].replace("z/", f"/opt/jetfleet/{links}/z/")
