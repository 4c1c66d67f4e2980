# Qwen3.6 35B-A3B on a Thor, with vLLM in Docker, on the network behind an API key.
#
#   export FLEET_API_KEY=$(openssl rand -hex 24)
#   jetfleet deploy inventory/qwen.yml

all:
  hosts:
    thor-01:
      ansible_host: thor-01.example
  vars:
    ansible_user: nvidia
    jetfleet:
      requires: {soc: thor}
      # A coding agent on the board. For one on your workstation: jetfleet opencode inventory/qwen.yml
      opencode:
        service: qwen
        user: nvidia
        # Qwen's advice for coding.
        temperature: 0.6
        top_p: 0.95
        compaction: {auto: true, prune: true}
      services:
        qwen:
          runtime: vllm
          model: RedHatAI/Qwen3.6-35B-A3B-NVFP4
          # The one name that every client uses.
          served_name: qwen3.6
          context: 180224
          memory_fraction: 0.8
          reasoning_parser: qwen3
          tool_call_parser: qwen3_coder
          # Baked into the image once. A text model does not need it.
          pip: ["vllm[audio]"]
          # Clients use https://thor-01.example:8443/v1, and trust what `jetfleet trust inventory/qwen.yml` prints.
          expose: {port: 8443, api_key: {env: FLEET_API_KEY}, tls: auto}
