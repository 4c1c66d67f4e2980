"""`runtime: pages` serves a folder, with a list of its files' checksums."""

from dataclasses import dataclass
from typing import Literal

from jetfleet import plugin
from jetfleet_kiosk import device as on_board


@dataclass(frozen=True)
class Site(plugin.StoredFolder):
    source: plugin.Tree

    @property
    def path(self) -> str:
        return f"sites/{plugin.fingerprint(self.source.path)}"

    @property
    def label(self) -> str:
        return f"site {self.source.name}"

    def made_from(self) -> list[plugin.StoredFolder]:
        return [self.source]

    def create(self, device: plugin.Device) -> None:
        device.job(plugin.Job("site", self.label), on_board.make_site, self.path, self.source.path)


class Pages(plugin.Runtime):
    runtime: Literal["pages"]
    source: plugin.SourceSetting
    """The files to serve."""

    def api(self) -> None:
        return None

    def resources(self, context: plugin.Context) -> list[plugin.RuntimePart]:
        site = Site(plugin.Tree(context.name, plugin.pinned_source(context.pins, self.source, context.settings)))
        release = plugin.Release(
            service=context.name,
            command=("/usr/bin/python3", "-m", "http.server", "--bind", "127.0.0.1", str(self.port)),
            env=self.env,
            port=self.port,
            gate=plugin.Gate(self.start_timeout, path="/SHA256SUMS"),
            api=None,
            board=context.board,
            needs=(site,),
            summary=self.summary(source=site.path),
            folder=f"{site.folder}/www",
        )
        return [release]
