"""Arm CoreSight and Intel PT instruction trace as Arrow tables.

capture = auxtrace.open("perf.data", symfs="rootfs")
branches = capture.table("branches", fields=["tid", "from", "to"])
duckdb.sql("select tid, count(*) from branches group by tid")
"""

from ._native import Capture, Counts, Opener, Table
from ._types import Images, Path, Paths
from .errors import Error, GapWarning, InputError, SettingError, TraceWarning, UnavailableError

__all__ = [
    "Capture",
    "Counts",
    "Error",
    "GapWarning",
    "InputError",
    "Opener",
    "SettingError",
    "Table",
    "TraceWarning",
    "UnavailableError",
    "open",
]


def open(
    path: Path = "perf.data",
    *,
    symfs: Paths | None = None,
    image: Images | None = None,
    vmlinux: Path | None = None,
    kallsyms: Path | None = None,
) -> Capture:
    """Opens a capture. The keywords say where its code is, as the command's options do."""
    return Opener(symfs=symfs, image=image, vmlinux=vmlinux, kallsyms=kallsyms).open(path)
