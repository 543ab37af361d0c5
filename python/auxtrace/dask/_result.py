"""What came of each capture, added up beside the counts."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..errors import GapWarning, TraceWarning

TOTALS = (
    "trace_bytes",
    "decoded_bytes",
    "padding_bytes",
    "other_source_bytes",
    "gap_bytes",
    "instructions",
    "branches",
)
# How many lines a message gives to captures or kinds of gap. The result has them all.
MAX_LISTED = 20


@dataclass
class Result:
    """The account of a profile, in the fields that `trace profile --report` has."""

    captures: list[dict[str, Any]] = field(default_factory=list)
    """In the order given: each one's `path` and totals, and an `error` if it was left out."""
    gap_kinds: list[dict[str, Any]] = field(default_factory=list)
    """The gaps by reason and binary, the largest first, each with its `remedy`."""

    @property
    def left_out(self) -> dict[str, str]:
        """Why each bad capture could not be used, by its path."""
        return {entry["path"]: entry["error"] for entry in self.captures if "error" in entry}

    @property
    def totals(self) -> dict[str, int]:
        return {name: sum(entry[name] for entry in self.captures) for name in TOTALS}

    def __repr__(self) -> str:
        return (
            f"<auxtrace.dask.Result of {len(self.captures):,} captures, "
            f"{len(self.left_out):,} left out, {len(self.gap_kinds):,} kinds of gap>"
        )


def add_gap_kinds(kinds: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    sums: dict[tuple[str, str | None], dict[str, Any]] = {}
    for kind in kinds:
        if (earlier := sums.get(key := (kind["reason"], kind.get("file")))) is None:
            sums[key] = dict(kind)
        else:
            earlier.update({it: earlier[it] + kind[it] for it in ("count", "bytes", "captures")})
    return sorted(sums.values(), key=lambda kind: -kind["bytes"])


def listing(lines: list[str]) -> str:
    more = [f"and {len(lines) - MAX_LISTED:,} more"] if len(lines) > MAX_LISTED else []
    # A capture's name may hold anything, and this reaches a terminal.
    text = "\n".join(lines[:MAX_LISTED] + more).replace("\n", "\n  ")
    return "\n  " + "".join(
        it if it.isprintable() or it == "\n" else ascii(it)[1:-1] for it in text
    )


def describe_left_out(result: Result) -> str:
    lines = [f"{it['path']}: {it['error']}" for it in result.captures if "error" in it]
    return f"{len(lines):,} of {len(result.captures):,} captures cannot be used:{listing(lines)}"


def warn(result: Result, others: Iterable[str]) -> None:
    """Warns the caller of `profile` of all that its result lacks."""
    texts = [f"left out, since {describe_left_out(result)}"] if result.left_out else []
    if repeats := [
        f"{it['same_as']} and {it['path']}" for it in result.captures if "same_as" in it
    ]:
        texts.append(f"these hold the same capture, which counts twice:{listing(repeats)}")
    if others := list(others):
        texts.append(f"the captures had warnings:{listing(others)}")
    for text in texts:
        warnings.warn(TraceWarning(text), stacklevel=3)
    line = "{reason}: {count:,} gaps, {bytes:,} bytes, in {captures:,} captures; first in {capture}"
    if gaps := [f"{line.format(**kind)}\n{kind['remedy']}" for kind in result.gap_kinds]:
        warnings.warn(GapWarning(f"the trace has gaps:{listing(gaps)}"), stacklevel=3)
