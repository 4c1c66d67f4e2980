"""Will it fit? A Jetson's CPU and GPU share one memory, so all that runs on a board comes out of one budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from jetfleet.pins.models import Weights

MIB = 1 << 20
BYTES_PER_VALUE = {"f16": 2, "bf16": 2, "fp8": 1, "q8_0": 34 / 32, "q4_0": 18 / 32}
# llama.cpp sizes a cache in blocks of this many tokens, and gives a sliding window one batch more.
BLOCK, BATCH = 256, 512


@dataclass(frozen=True)
class Demand:
    """One service's."""

    weights: int = 0
    overhead: int = 0
    attention: tuple[tuple[int, int, int | None], ...] = ()
    context: int = 0
    kv_type: str = "f16"
    streams: int = 1
    reserved: int | None = None
    """What it takes whatever it needs, as vLLM does."""
    kv_types: tuple[str, ...] = ()
    """Smaller ones that it could use."""
    quants: Mapping[str, int] = field(default_factory=dict)
    unknown: str | None = None

    @classmethod
    def of(cls, model: Weights, context: int, kv_type: str, overhead: int, streams: int = 1) -> "Demand":
        size, facts = model.size, model.facts
        unknown = "weights and KV cache" if not size else None if "attention" in facts else "KV cache"
        attention = tuple((count, values, window) for count, values, window in facts.get("attention", ()))
        return cls(
            size, overhead, attention, context, kv_type, streams, quants=facts.get("quants", {}), unknown=unknown
        )

    def within(self, reserved: int) -> "Demand":
        return replace(self, reserved=reserved)

    @property
    def kv(self) -> int:
        tokens = -(-self.context // BLOCK) * BLOCK
        cached = sum(
            count * values * min(tokens, window + BATCH if window else tokens)
            for count, values, window in self.attention
        )
        return int(cached * self.streams * BYTES_PER_VALUE[self.kv_type])

    @property
    def needed(self) -> int:
        return self.weights + self.kv + self.overhead

    @property
    def taken(self) -> int:
        return self.needed if self.reserved is None else self.reserved

    def largest_context(self, room: int) -> int | None:
        for blocks in range(min(self.context // BLOCK, 1 << 14), 0, -1):
            if replace(self, context=blocks * BLOCK).needed <= room:
                return blocks * BLOCK
        return None

    def largest_quant(self, room: int) -> str | None:
        fitting = [quant for quant, size in self.quants.items() if replace(self, weights=size).needed <= room]
        return max(fitting, key=self.quants.__getitem__, default=None)
