"""Jetson AGX Thor boards that serve one model with llama.cpp, and one with TensorRT Edge-LLM.

    pyinfra inventory/thor.py deploy.py --dry    # show what would change
    pyinfra inventory/thor.py deploy.py          # change it

pyinfra takes every list or tuple in this file for a group of hosts. Start other names with an underscore.
"""

thor = (
    # A name in DNS or ~/.ssh/config, or any name with an ssh_hostname.
    [("thor-01", {"ssh_hostname": "thor-01.example"})],
    {
        # It connects as ssh would. Where SSH or sudo wants a password, it asks once for all boards.
        "ssh_user": "nvidia",
        "jetfleet": {
            # A board that is anything else is refused before it is changed.
            "requires": {"soc": "thor", "jetpack": ">=7.0"},
            "services": {
                "chat": {
                    "runtime": "llama_cpp",
                    "model": "unsloth/Qwen3-1.7B-GGUF:Q4_K_M",
                    # Thor has the memory for more than the default of 2048 tokens.
                    "context": 32768,
                    # On the board's loopback. From here: ssh -L 8000:127.0.0.1:8000 thor-01
                    "port": 8000,
                },
                # From NVIDIA's wheel. Its first start builds engines, which takes long.
                "edge": {"runtime": "edge_llm", "model": "Qwen/Qwen3.5-4B", "port": 8001},
            },
        },
    },
)
