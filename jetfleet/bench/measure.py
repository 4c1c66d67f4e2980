"""One board's benchmark."""

from pathlib import Path
from typing import Any

from jetfleet.bench import tokenizers
from jetfleet.bench.benchy import Benchy
from jetfleet.bench.relay import relay
from jetfleet.bench.sweep import Sweep
from jetfleet.engine.visit import Visit
from jetfleet.errors import HostError
from jetfleet.files.helper.upkeep import watch
from jetfleet.live import status
from jetfleet.live.endpoint import Endpoint


def measure(visit: Visit, service: str | None, sweep: Sweep, benchy: Benchy, tokenizer: Path | None) -> dict[str, Any]:
    device = visit.device
    endpoint = Endpoint.of(device, service)
    parts, skipped = sweep.within(endpoint.api)
    if not parts:
        raise HostError(
            f"Nothing of the sweep fits the context of {endpoint.api.context} tokens.\n"
            f"Lower --pp and --tg, or raise services.{endpoint.service}.context."
        )
    wanted = device.settings.services.get(endpoint.service)
    repo = getattr(getattr(wanted, "model", None), "repo", None)
    source, path = (
        (tokenizer.name, tokenizer)
        if tokenizer
        else device.pins.once(f"tokenizer {repo}", lambda: tokenizers.find(repo, device.settings))
    )
    results, temperatures = [], []
    with relay(endpoint) as url:
        for part in parts:
            device.report("bench", f"pp {part.pp[0]}, tg {part.tg[0]}, concurrency {part.concurrency[0]}")
            results += benchy.measure(url, endpoint.api.model, path, part)
            board = status.read(visit)
            temperatures += [board["temperature"]] if board["temperature"] else []
    return {
        **{key: board[key] for key in ("board", "jetpack", "power_mode")},
        "memory": board["memory"]["total"],
        "temperature": max(temperatures, default=None),
        "service": endpoint.service,
        "runtime": endpoint.runtime,
        "model": endpoint.api.model,
        "release": endpoint.release,
        "layers_on_gpu": device.call(watch.offloaded, endpoint.service),
        "min_tokens_per_second": wanted and wanted.min_tokens_per_second,
        "tokenizer": source,
        "results": results,
        "skipped": skipped,
    }
