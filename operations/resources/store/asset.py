"""The files that a service is given by name."""

from dataclasses import dataclass

from jetfleet.engine.context import Context
from jetfleet.operations.resources.store.folder import StoredFolder
from jetfleet.operations.resources.store.model import ModelFiles
from jetfleet.operations.resources.store.trees import Tree
from jetfleet.pins import assets, folders
from jetfleet.settings.grants import Asset


@dataclass(frozen=True)
class AssetFile(ModelFiles):
    @property
    def label(self) -> str:
        return f"asset {self.name}"


class AssetFolder(Tree):
    @property
    def label(self) -> str:
        return f"asset {self.name}"


def stored(context: Context, name: str, asset: Asset) -> tuple[StoredFolder, str]:
    """With the path that the service is told."""
    pins = context.pins
    if asset.file and not asset.repo and (path := asset.beside_inventory(asset.file).resolve()).is_dir():
        tree = AssetFolder(name, pins.once(f"asset {path}", lambda: folders.pack(path, pins.private, ["*"])))
        return tree, tree.folder
    file = AssetFile(name, (assets.blob(pins, asset, context.settings),))
    return file, file.first_file
