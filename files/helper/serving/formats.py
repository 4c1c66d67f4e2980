"""What a board stores of a service, and the steps by which that changes. docs/device.md says where each file is."""

from typing import Dict, List, Optional

from ..core.typed import Json, TypedDict


class HealthCheck(TypedDict, total=False):
    """A `path` to request, or a `command` with the other keys. It is empty for a service with no check."""

    path: str
    command: List[str]
    env: Dict[str, str]
    user: str
    folder: Optional[str]
    groups: List[str]


class _GpuAdvice(TypedDict, total=False):
    clues: str
    """A pattern for the journal's lines to report when the proof is missing."""
    advice: str


class GpuProof(_GpuAdvice):
    proof: List[str]
    """Patterns that the journal must all show."""


class ProbeRecord(TypedDict):
    """A request whose answer has to be right. With no `request` it is a GET."""

    route: str
    request: Optional[Json]
    judge: str
    """One of those in answers.py."""
    pattern: str
    failure: str


class _GateOptions(TypedDict, total=False):
    probes: List[ProbeRecord]
    every_port: bool
    settling: int
    other_requests: Dict[str, Json]
    parallel: int
    """How many requests are sent at once."""
    opens_gpu: bool
    """Whether one of the service's processes has to have the GPU open."""
    compares_answer: bool
    """Whether the release has to answer rightly if the one that it replaces did."""
    must_be_right: bool
    """What that comes to in one trial. It is never stored."""


class GateRecord(_GateOptions):
    seconds: int
    health: HealthCheck
    loopback: bool
    request: Optional[Json]
    headers: Dict[str, str]
    gpu: Optional[GpuProof]


class _ApiOptions(TypedDict, total=False):
    task: str
    metrics: Optional[str]
    max_input: Optional[int]
    takes_tools: bool
    parallel: int
    fields: Json
    refused: List[str]
    thinking: Optional[str]
    routes: List[str]
    other_trials: Dict[str, Json]


class ApiRecord(_ApiOptions):
    model: str
    context: Optional[int]
    headers: Dict[str, str]


class SlotsRecord(TypedDict):
    """What the memory budget gave a server for its requests."""

    parallel: int
    checkpoints: int
    prompt_cache: int
    basis: str
    """Stands for the model and the context that they were chosen for."""
    is_cut_short: bool
    """Whether the budget held more, and other programs had the memory."""


class _ReleaseOptions(TypedDict, total=False):
    arguments: Optional[List[str]]
    """What the process's command line ends with. None for a program that may change it."""
    memory: Optional[int]
    """The bytes that the memory budget gave it."""
    slots: SlotsRecord
    summed_up: List[str]
    """The variables that only spell out a part of `summary`."""
    writable: List[str]
    after: List[str]
    """The services that start before it."""
    directives: List[str]
    """The settings of its unit that the user has named."""
    side_by_side: bool
    """Whether two copies of it may run at once."""
    drain_seconds: int


class ReleaseRecord(_ReleaseOptions):
    """release.json: enough to bring a release back with no workstation. The optional keys may be missing from it."""

    service: str
    id: str
    unit: str
    env: str
    secrets: List[str]
    """The variables of `env` that hold one."""
    port: Optional[int]
    gate: GateRecord
    api: Optional[ApiRecord]
    needs: List[str]
    cache: Optional[str]
    summary: Dict[str, str]


class Listener(TypedDict):
    """One service's port on the gateway. For TLS it has a `certificate`, or the `names` for one of the board's own."""

    listen: str
    max_body: int
    routes: List[str]
    keys: List[str]
    certificate: Optional[str]
    names: List[str]


class _MilestoneOrigin(TypedDict, total=False):
    command: str
    commit: Optional[str]
    committed: int
    data_from: Optional[str]
    signature: str
    """That of its step."""
    inventory: str
    """Stands for the inventory whose run it was."""


class Milestone(_MilestoneOrigin):
    """What one switch led to, and its run."""

    run: Optional[str]
    order: float
    release: Optional[str]
    listener: Optional[Listener]


class _Timeline(TypedDict, total=False):
    timeline: List[Milestone]


class ServiceState(_Timeline):
    """state.json"""

    current: Optional[str]
    previous: Optional[str]
    serial: int


class Hold(TypedDict):
    """An entry of held.json, which is keyed by the signature of a change."""

    why: str
    beside: Optional[str]
    """The service with which it failed, if it was not at fault itself."""
    setup: Optional[str]


class Verdict(TypedDict, total=False):
    """What the health gate last found. It is empty for a service that none has seen since the boot."""

    invocation: str
    release: str
    since: int
    is_repair: bool
    passed: bool


class _StepOptions(TypedDict, total=False):
    way: str
    """How the new release takes over, in the terms of handover.py."""
    kind: str
    renamed_from: Optional[str]


class Step(_StepOptions):
    """One service's part in a switch. With no `release` the service goes, and with no `listener` it is not exposed."""

    service: str
    leaving: Optional[str]
    """The release that the plan found live."""
    release: Optional[ReleaseRecord]
    listener: Optional[Listener]
    data_from: Optional[str]
    """The name under which its data is now, if that is another."""
    signature: str
    """The board is held from it if the step fails, or for a step that `is_undo`, if it succeeds."""
    setup: Optional[str]
    is_held: bool
    """Whether it only brings new secrets to a service that is held."""
    is_undo: bool


class Repair(TypedDict):
    release: ReleaseRecord
    process: str
    """What to do with the process: "keep", "await" or "restart"."""
