"""The exact state of some copies, apart from the batch that it came from."""

import zipfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from luban.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Fields, settings and random streams. Tables are not included."""

    signature: str  # of the class, its layout and its constants
    layout: str  # names every byte, so that a later format can be made from this one
    words: np.ndarray  # one row for each copy
    objects: list[dict[str, Any]] | None = None  # the object fields of an interpreted class

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> "Snapshot":
        rows = np.atleast_1d(np.arange(len(self))[index])
        return Snapshot(
            self.signature,
            self.layout,
            self.words[rows],
            self.objects and [self.objects[row] for row in rows],
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a NumPy `.npz` archive."""
        if self.objects:
            raise InputError(
                "a snapshot with object fields cannot be saved, as loading it would have to unpickle"
            )
        path = Path(path)
        with TemporaryDirectory(dir=path.parent) as scratch:  # a full disk must not cost the older file
            written = Path(scratch, "snapshot.npz")
            np.savez(
                written,
                version=FORMAT_VERSION,
                signature=self.signature,
                layout=self.layout,
                words=self.words,
            )
            written.replace(path)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Snapshot":
        try:
            with np.load(path, allow_pickle=False) as archive:
                version = int(archive["version"])
                if version == FORMAT_VERSION:
                    return Snapshot(
                        str(archive["signature"]),
                        str(archive["layout"]),
                        archive["words"].astype(np.int64, casting="equiv"),
                    )
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read the snapshot {path}: {error}") from None
        raise InputError(
            f"{path} has snapshot format {version}; this version of Luban reads {FORMAT_VERSION}"
        )
