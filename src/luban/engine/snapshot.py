"""The exact state of some copies, apart from the batch that it came from."""

import zipfile
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from luban.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Fields, settings and random streams. Tables are not included."""

    signature: str  # of the class, its layout and its constants
    words: np.ndarray  # one row for each copy
    objects: list[dict[str, Any]] | None = None  # the object fields of an interpreted class

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: Any) -> "Snapshot":
        rows = np.atleast_1d(np.arange(len(self))[index])
        return Snapshot(
            self.signature, self.words[rows], self.objects and [self.objects[row] for row in rows]
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a NumPy `.npz` archive."""
        if self.objects:
            raise InputError(
                "a snapshot with object fields cannot be saved, as loading it would have to unpickle"
            )
        with open(path, "wb") as file:
            np.savez(file, version=FORMAT_VERSION, signature=self.signature, words=self.words)

    @staticmethod
    def load(path: str | PathLike[str]) -> "Snapshot":
        try:
            with np.load(path, allow_pickle=False) as archive:
                version = int(archive["version"])
                if version == FORMAT_VERSION:
                    return Snapshot(
                        str(archive["signature"]), archive["words"].astype(np.int64, casting="equiv")
                    )
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read the snapshot {path}: {error}") from None
        raise InputError(
            f"{path} has snapshot format {version}; this version of Luban reads {FORMAT_VERSION}"
        )
