from collections.abc import Sequence
from typing import Any, final

from typing_extensions import Self

from ._types import Images, Path, Paths

__all__ = ["Capture", "Counts", "Opener", "Table", "run_command"]

@final
class Opener:
    def __new__(
        cls,
        *,
        symfs: Paths | None = None,
        image: Images | None = None,
        vmlinux: Path | None = None,
        kallsyms: Path | None = None,
    ) -> Self: ...
    def open(self, path: Path) -> Capture: ...

@final
class Capture:
    @property
    def trace_bytes(self) -> int: ...
    def select(
        self,
        *,
        tid: int | None = None,
        cpus: Sequence[int] | None = None,
        time: tuple[int | None, int | None] | None = None,
        jobs: int | None = None,
        part: tuple[int, int] | None = None,
    ) -> Capture: ...
    def table(
        self,
        view: str,
        fields: Sequence[str] | None = None,
        *,
        inline: bool = False,
        last: int | None = None,
        function: str | None = None,
        min_duration: str | None = None,
    ) -> Table: ...
    def latencies(self, fields: Sequence[str] | None = None) -> Table: ...
    def counts(self) -> Counts: ...
    def info(self, *, threads: bool = False) -> dict[str, Any]: ...

@final
class Table:
    @property
    def fields(self) -> list[str]: ...
    @property
    def summary(self) -> dict[str, Any] | None: ...
    def __arrow_c_schema__(self) -> object: ...
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...

@final
class Counts:
    def __new__(cls, opener: Opener | None = None) -> Self: ...
    @property
    def branches(self) -> int: ...
    def add(self, capture: Capture, *, traces: bool = False) -> dict[str, Any]: ...
    def add_saved(self, saved: bytes) -> None: ...
    def save(self, binary: Path | None = None) -> bytes: ...
    def profile(self, format: str, binary: Path | None = None) -> bytes: ...
    def report(
        self,
        by: str = "function",
        fields: Sequence[str] | None = None,
        *,
        inline: bool = True,
        baseline: Counts | None = None,
    ) -> Table: ...

def run_command(arguments: Sequence[str]) -> int: ...
