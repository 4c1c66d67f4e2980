"""The user's own application."""

import shlex
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from jetfleet.engine.context import Context
from jetfleet.engine.resource import Later
from jetfleet.errors import Blocked
from jetfleet.files.helper.host import packages
from jetfleet.link.wire import query
from jetfleet.memory.demand import Demand
from jetfleet.operations.resources.host.packages import Packages
from jetfleet.operations.resources.serving.chat_api import Api
from jetfleet.operations.resources.serving.release import Gate, Release, service_user
from jetfleet.operations.resources.store.trees import Tree
from jetfleet.operations.runtimes import python
from jetfleet.operations.runtimes.base import Part, Runtime
from jetfleet.pins import sources
from jetfleet.pins.project import Project
from jetfleet.settings.python import Backend, Extra, Requirements, Torch
from jetfleet.settings.sources import SourceSetting
from jetfleet.settings.values import AptPackage, Number, Options, Size, Text, Words, matching

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Health(Options):
    http: Annotated[Text, matching(r"/[!-~]*", "a path such as /health")] | None = None
    """Has to answer with a 2xx status, on the service's port."""
    command: Words | None = None
    """Has to exit with 0. It runs as the service does."""

    @model_validator(mode="after")
    def _one_way(self) -> "Health":
        self.require_one_of("http", "command")
        return self


class Command(Runtime):
    runtime: Literal["command"]
    source: SourceSetting
    """A folder on the workstation, or a mapping."""
    command: Words
    """Its venv comes first on the PATH."""
    requirements: Requirements | None = None
    """A list, or a file in the source. Its requirements.txt or pyproject.toml unless set."""
    extras: tuple[Extra, ...] = ()
    torch: Torch = "auto"
    backend: Backend = "cuda"
    """Where torch has to prove itself."""
    health: Annotated[Health, BeforeValidator(lambda v: {"http": v} if isinstance(v, str) else v, str | Health)] = (
        Health(http="/health")
    )
    model: Text | None = None
    """For an OpenAI-compatible server: the name that it serves. It then has to stream an answer too."""
    context: Annotated[Number, Field(ge=1)] | None = None
    """The context length in tokens. It applies only when `model` is set."""
    packages: tuple[AptPackage, ...] = ()
    """From apt."""
    groups: tuple[Annotated[Text, matching(r"[a-z_][a-z0-9_-]*", "a group such as dialout")], ...] = ()
    """For devices beside the GPU."""
    memory: Size | None = None
    """What to set aside for it in the board's budget."""
    loopback: bool = True
    """false lets it listen on every interface."""

    @model_validator(mode="after")
    def _can_be_exposed(self) -> "Command":
        if self.expose and not (self.expose.routes or self.model):
            raise ValueError("has expose without routes. List the paths that may be reached, such as [/api/*]")
        return self

    @property
    def own_port(self) -> int | None:
        return self.port if self.health.http or self.model or self.expose or "port" in self.model_fields_set else None

    def api(self) -> Api | None:
        return Api(self.model, self.context, thinking=None) if self.model else None

    def refusal(self, context: Context) -> str | None:
        return python.too_old(context.board)

    def demand(self, context: Context) -> Demand:
        return Demand(reserved=self.memory) if self.memory else super().demand(context)

    def resources(self, context: Context) -> list[Part]:
        board, name = context.board, context.name
        tree = Tree(name, sources.origin(context.pins, self.source, context.settings))
        needs = python.needs_of(Project.of(context.pins, self.source, context.settings), self.requirements, self.extras)
        venv = python.venv(context, needs, self.torch, self.backend == "cuda", service_user(name, board, self.groups))
        subdir = self.source.subdir
        env = python.environment(venv, tree.folder, (subdir, f"{subdir}/src".lstrip("/")))
        env |= {"PATH": f"{venv.folder}/bin:{PATH}"}
        env |= {"HOST": "127.0.0.1", "PORT": str(self.port)} if self.own_port else {}
        check = ("/usr/bin/env", "--", *self.health.command) if self.health.command else ()
        release = Release(
            service=name,
            command=("/usr/bin/env", "--", *self.command, *self.args),
            env={**env, **self.env},
            port=self.own_port,
            gate=Gate(
                self.start_timeout, path=self.health.http or "", command=check, loopback=self.loopback, every_port=True
            ),
            api=self.api(),
            board=board,
            needs=(tree, venv),
            summary=self.summary(source=tree.path, venv=venv.path, command=shlex.join(self.command)),
            folder=f"{tree.folder}/{subdir}".rstrip("/"),
            groups=self.groups,
            keeps_its_name=False,
        )
        return [Packages(self.packages), release, *self._require_groups(context)]

    def _require_groups(self, context: Context) -> list[Part]:
        unknown = [group for group in self.groups if group not in context.board.groups]

        def check(to_install: list[str]) -> list[Part]:
            # A package that is still to be installed may make the group.
            if not to_install:
                raise Blocked(f"This board has no group {unknown[0]}.\nCheck services.{context.name}.groups.")
            return []

        return [Later(query(packages.missing, self.packages, {}), check)] if unknown else []
