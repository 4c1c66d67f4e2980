"""The real Ollama on the CPU, and a stand-in for what takes a GPU."""

import openai
import pytest

from jetfleet.lab import ollama
from jetfleet.lab.content import REAL_MODEL, real_model, standin_model
from tests import toolchains

TEMPLATE = b"{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


@pytest.mark.slow
def test_real_ollama(fleet, thor):
    shelves, fleet.env["KEY"] = fleet.lab.shelves, "first-key-4f9a"
    for version in ("0.24.0", "0.24.1"):
        ollama.add_release(shelves, version, toolchains.ollama())
    ollama.add_model(shelves, "smollm2:135m", {"model": real_model(), "template": TEMPLATE})
    shelves.add_model(REAL_MODEL, {real_model().name: real_model()})
    chat = {"runtime": "ollama", "model": "smollm2:135m", "version": "0.24.0", "backend": "cpu", "context": 512}
    fleet.settings["services"]["chat"] = chat
    chat["expose"] = {"port": 8443, "api_key": {"env": "KEY"}, "tls": False}
    client = openai.OpenAI(base_url=f"http://{thor.address}:8443/v1", api_key=fleet.env["KEY"], max_retries=0)

    def state():
        question = [{"role": "user", "content": "What is the capital of Italy?"}]
        reply = client.chat.completions.create(model="chat", messages=question, temperature=0, max_tokens=10)
        assert "Rome" in reply.choices[0].message.content
        return thor.run(f"cat $(dirname $(readlink /proc/{thor.pid()}/exe))/../version"), {
            m.id for m in client.models.list()
        }

    fleet.deploy()
    assert state() == ("0.24.0", {"chat:latest", "smollm2:135m"}) and fleet.plan().changed == []
    assert '"context_length":512' in thor.run("curl -s 127.0.0.1:8000/api/ps")
    assert "cloud disabled: true" in thor.journal("-u jetfleet-chat")
    assert "not exposed" in thor.run("curl -sH 'x-api-key: first-key-4f9a' -d {} 127.0.0.1:8443/api/pull")

    chat |= {"version": "0.24.1", "model": f"{REAL_MODEL}:F16"}
    fleet.deploy()
    assert state() == ("0.24.1", {"chat:latest", "smollm2-135m-instruct-gguf-f16:latest"})
    fleet.jetfleet("rollback", "--yes")
    assert state()[0] == "0.24.0"
    chat["backend"] = "cuda"
    assert "not on the GPU" in fleet.deploy(expect=1).only["error"]


def test_archives_suit_the_board_and_pins_hold(fleet):
    orin, shelves = fleet.add("agx-orin"), fleet.lab.shelves
    chat, fleet.settings["delivery"] = fleet.serve("ollama"), "workstation"
    ollama.add_model(shelves, "eyes:1b", {"model": standin_model(), "projector": standin_model(seed="eyes")})
    chat["model"] = "ollama.com/library/eyes:1b"
    (shelves.folder / ollama.RELEASES / "v0.32.15/sha256sum.txt").rename(moved := fleet.folder / "sums")
    assert "Check that Ollama has a release 0.32.15" in fleet.deploy(expect=1).only["error"]
    moved.rename(shelves.folder / ollama.RELEASES / "v0.32.15/sha256sum.txt")
    fleet.deploy()
    assert orin.run("ls /opt/jetfleet/builds/ollama-*/lib/ollama").split() == ["cuda_jetpack6", "cuda_v13"]
    assert not [entry for entry in fleet.requests(orin) if "ollama" in entry["path"]]

    ollama.add_model(shelves, "eyes:1b", {"model": standin_model(seed="newer")})
    assert fleet.plan().changed == []
    orin.run("rm /opt/jetfleet/builds/ollama-*/bin/ollama")
    assert "ollama 0.32.15" in fleet.deploy().changed
    chat["env"] = {"LAB_GPU_SHARE": "0.8"}
    assert "or not all of it" in fleet.deploy(expect=1).only["error"]
    orin.run("chmod 0 /dev/nvmap; systemctl restart jetfleet-chat || true")
    assert "not on the GPU" in orin.journal("-u jetfleet-chat") and fleet.jetfleet("status", expect=1)
    orin.run("chmod 660 /dev/nvmap")
    chat |= {"env": {}, "task": "embeddings"}
    fleet.jetfleet("lock", "--upgrade", "chat")
    assert "model eyes:1b" in fleet.deploy().changed
