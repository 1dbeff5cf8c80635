"""A run's measurements, as CSV and as TensorBoard events."""

import csv
import io
import struct
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from luban.errors import LubanError
from luban.training.stepping.stepper import Episodes
from luban.training.storage import reading, write_atomically, writing

FILE, EVENTS = "metrics.csv", "events.out.tfevents.luban"
EPISODE_COLUMNS = ("return", "length", "success", "reward/", "metric/")


class Averages:
    """The means of what has been reported since the last row."""

    def __init__(self) -> None:
        self.sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])

    def add(self, report: Mapping[str, float]) -> None:
        for name, value in report.items():
            self.sums[name][0] += value
            self.sums[name][1] += 1

    def add_episodes(self, episodes: Episodes) -> None:
        columns = {name: column for name, column in episodes.items() if name.startswith(EPISODE_COLUMNS)}
        if "outcome" in episodes:
            columns["win_rate"] = episodes["outcome"] > 0
        for name, column in columns.items():
            self.sums[name][0] += float(np.nansum(column))
            self.sums[name][1] += int((column == column).sum())

    def means(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self.sums.items() if count}


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """The rows of a run's `metrics.csv`, each without its empty cells."""
    path = Path(folder) / FILE
    with reading(path):
        text = path.read_text(encoding="utf-8-sig")
        whole_lines = text[: text.rfind("\n") + 1].splitlines()  # a kill can tear the last one
        return [
            {name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(whole_lines)
        ]


class MetricsLog:
    columns: list[str]

    def __init__(self, folder: Path, steps: int) -> None:
        """Goes on from `steps`, dropping any rows that a killed run wrote after its last checkpoint."""
        self.path = folder / FILE
        rows = [row for row in read_metrics(folder) if row["steps"] <= steps] if self.path.exists() else []
        self.rows: list[Mapping[str, float]] = list(rows)
        self._rewrite()
        # An open TensorBoard moves on to a later name, and this mark makes it drop those rows too.
        earlier = len(list(folder.glob(f"{EVENTS}*")))
        self.events = folder / (f"{EVENTS}.{earlier:04}" if earlier else EVENTS)
        start = _event(steps + 1, _field(7, b"\x08\x01")) if earlier else b"".join(map(_scalars, rows))
        write_atomically(self.events, _event(0, _field(3, b"brain.Event:2")) + start)

    def write(self, row: Mapping[str, float]) -> None:
        self.rows.append(row)
        with writing(self.events), self.events.open("ab") as events:
            events.write(_scalars(row))
        try:
            if set(row) - set(self.columns):
                self._rewrite()
            else:
                with writing(self.path), self.path.open("a", newline="", encoding="utf-8") as file:
                    csv.DictWriter(file, self.columns).writerow(_cells(row))
        except LubanError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            self.columns = []  # on Windows a spreadsheet locks the file, so the next row writes it all again

    def _rewrite(self) -> None:
        self.columns = list(dict.fromkeys(["steps", "seconds", *(name for row in self.rows for name in row)]))
        writer = csv.DictWriter(text := io.StringIO(), self.columns)
        writer.writeheader()
        writer.writerows(map(_cells, self.rows))
        write_atomically(self.path, text.getvalue().encode())


def _cells(row: Mapping[str, float]) -> dict[str, str]:
    return {name: str(int(value)) if name == "steps" else f"{value:.7g}" for name, value in row.items()}


# TensorBoard's own writers take seconds to import, and a scalar event is only a few protobuf fields.


def _scalars(row: Mapping[str, float]) -> bytes:
    with np.errstate(over="ignore"):
        values = [
            (name.encode(), np.array(value, "<f4").tobytes())
            for name, value in row.items()
            if name != "steps"
        ]
    summary = b"".join(_field(1, _field(1, name) + b"\x15" + value) for name, value in values)
    return _event(int(row["steps"]), _field(5, summary))


def _event(step: int, body: bytes) -> bytes:
    event = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(step) + body
    length = struct.pack("<Q", len(event))
    return length + _masked_crc(length) + event + _masked_crc(event)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _crc_table() -> list[int]:
    table = np.arange(256)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * 0x82F63B78  # CRC-32C
    return table.tolist()


CRC_TABLE = _crc_table()


def _masked_crc(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
