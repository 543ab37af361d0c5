"""One profile of many captures: tasks count batches and parts, and a tree adds up their counts.

Each task depends only on its arguments, and the order of adding makes no difference. So Dask can
repeat any task whose result a dead worker took with it, and the bytes stay the same.
"""

import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dask.delayed import delayed

from .._native import Opener, Sum
from .._types import Images, Path, Paths
from ..errors import Error, InputError, TraceWarning, UnavailableError
from ._files import Code, File, StorageOptions, expand
from ._plan import Part, compute, plan, sizes, threads
from ._result import TOTALS, Result, add_gap_kinds, describe_left_out, warn

TASK_BYTES = 64 << 20
# How many counts one task adds up.
FAN_IN = 8
# Stacks depend on all the flow before them, and each part of traces would reach back twice.
INDIVISIBLE = ("bolt-traces", "folded", "svg", "pprof")
# Whether these leave a binary out of the counts depends on how many the whole capture has.
CONTRADICTIONS = ("mismatch", "endless-loop")


def profile(
    captures: Paths,
    output: Path,
    *,
    format: str,
    symfs: Paths | None = None,
    binary: Path | None = None,
    image: Images | None = None,
    vmlinux: Path | None = None,
    inline: bool = False,
    keep_going: bool = False,
    progress: bool | None = None,
    task_bytes: int = TASK_BYTES,
    storage_options: StorageOptions = None,
) -> Result:
    """Writes to `output` the bytes that `trace profile` does, and says what came of each capture.

    Bad captures are listed in an `InputError`; with `keep_going`, in a warning and in the result.
    A task has about `task_bytes` of the captures' files.
    """
    job = Job(Code.of(symfs, image, vmlinux, storage_options), format, inline)
    Sum(Opener(), format, inline)  # A wrong format needs no task to be found out.
    files, target = expand(captures, storage_options), File.of(output, storage_options)
    chosen = choose(binary, storage_options)
    target.check_as_output(
        [*files, *job.code.files(), *([chosen] if isinstance(chosen, File) else [])]
    )
    found = sizes(files)
    absent = [
        left_out(*pair) for pair in zip(files, found, strict=True) if isinstance(pair[1], Error)
    ]
    if absent and not keep_going:
        lines = "\n".join(f"{entry['path']}: {entry['error']}" for entry in absent)
        raise InputError(lines)

    # Each part opens all of its capture, so more parts than threads would gain nothing.
    most_parts = 1 if format.lower() in INDIVISIBLE else threads()
    tasks = []
    for group in plan(
        files, [it if isinstance(it, int) else 0 for it in found], task_bytes, most_parts
    ):
        if group[0].count == 1:
            tasks.append(delayed(count)(Call(job, group)))
        else:
            parts = [delayed(count)(Call(job, [part])) for part in group]
            tasks.append(delayed(join)(Call(job, group), *parts))
    while len(tasks) > FAN_IN:
        groups = (tasks[start : start + FAN_IN] for start in range(0, len(tasks), FAN_IN))
        tasks = [delayed(merge)(Call(job), *group) for group in groups]
    ending: Ending = compute(delayed(finish)(Call(job), chosen, keep_going, *tasks), progress)

    if ending.result.left_out and ending.content is None:
        raise InputError(describe_left_out(ending.result))
    warn(ending.result, ending.warnings)
    if isinstance(ending.content, Error):
        raise ending.content
    assert ending.content is not None
    target.write(ending.content)
    for text in ending.profile_warnings:
        warnings.warn(TraceWarning(text), stacklevel=2)
    return ending.result


def choose(binary: Path | None, options: StorageOptions) -> File | str | None:
    """A file, or else a recorded name or build id."""
    if binary is None:
        return None
    name = os.fspath(binary)
    return File.of(binary, options) if "://" in name or os.path.exists(name) else name


@dataclass(frozen=True)
class Job:
    code: Code
    format: str
    inline: bool

    def empty_sum(self) -> Sum:
        return Sum(self.code.opener(), self.format, self.inline)


class Call:
    """A task's own arguments. Dask would look through a list or dataclass for other tasks."""

    def __init__(self, job: Job, parts: Sequence[Part] = ()) -> None:
        self.job, self.parts = job, parts


@dataclass
class Tally:
    """The counts of some captures, and their account."""

    counts: bytes = b""
    result: Result = field(default_factory=Result)
    fingerprints: list[list[int]] = field(default_factory=list)
    """For each of the result's captures."""
    warnings: dict[str, str] = field(default_factory=dict)
    """Each with the first capture that had it."""
    holders: dict[str, File] = field(default_factory=dict)
    """For each binary, the first capture that found its file, which may be inside it."""

    def __sizeof__(self) -> int:
        # Dask places tasks, and spills results to disk, by their sizes.
        return len(self.counts) + 500 * len(self.result.captures)

    def add_account(self, other: "Tally") -> None:
        self.result.captures += other.result.captures
        self.result.gap_kinds = add_gap_kinds(self.result.gap_kinds + other.result.gap_kinds)
        self.fingerprints += other.fingerprints
        for text, name in other.warnings.items():
            self.warnings.setdefault(text, name)
        for binary, file in other.holders.items():
            self.holders.setdefault(binary, file)


@dataclass
class Ending:
    result: Result
    warnings: list[str]
    content: bytes | Error | None = None
    """There is none if captures were bad."""
    profile_warnings: list[str] = field(default_factory=list)


def left_out(file: File, error: object, path: str = "") -> dict[str, Any]:
    why = str(error).removeprefix(f"{file.name}: ").removeprefix(f"{path or file.path}: ")
    return {"path": file.name, **dict.fromkeys(TOTALS, 0), "gaps": 0, "error": why}


def count(call: Call) -> Tally:
    total, tally = call.job.empty_sum(), Tally()
    for part in call.parts:
        tally.add_account(count_one(part, total))
    tally.counts = total.to_bytes()
    return tally


def count_one(part: Part, total: Sum) -> Tally:
    file, path = part.file, ""
    try:
        with file.local() as path:
            found = total.add(path, (part.index, part.count))
    except (InputError, UnavailableError) as error:
        return Tally(result=Result([left_out(file, error, path)]), fingerprints=[[]])
    summary = found["summary"]
    return Tally(
        result=Result(
            [{**summary["captures"][0], "path": file.name}],
            [{**kind, "capture": file.name} for kind in summary["gap_kinds"]],
        ),
        fingerprints=[found["fingerprints"]],
        warnings=dict.fromkeys(found["warnings"], file.name),
        holders=dict.fromkeys(found["binaries"], file),
    )


def add_up(job: Job, tallies: Sequence[Tally]) -> tuple[Sum, Tally]:
    total, account = job.empty_sum(), Tally()
    for tally in tallies:
        total.add_bytes(tally.counts)
        account.add_account(tally)
    return total, account


def merge(call: Call, *tallies: Tally) -> Tally:
    total, tally = add_up(call.job, tallies)
    tally.counts = total.to_bytes()
    return tally


def join(call: Call, *parts: Tally) -> Tally:
    """Makes the parts of a capture one. What can be judged only as a whole is counted again."""
    tally = merge(call, *parts)
    result = tally.result
    is_contradicted = any(kind["reason"] in CONTRADICTIONS for kind in result.gap_kinds)
    if result.left_out or is_contradicted or not result.totals["instructions"]:
        return count(Call(call.job, [Part(call.parts[0].file)]))
    gaps = sum(entry["gaps"] for entry in result.captures)
    result.captures = [{**result.captures[0], **result.totals, "gaps": gaps}]
    result.gap_kinds = [{**kind, "captures": 1} for kind in result.gap_kinds]
    tally.fingerprints = tally.fingerprints[:1]
    return tally


def finish(call: Call, binary: File | str | None, keep_going: bool, *tallies: Tally) -> Ending:
    total, tally = add_up(call.job, tallies)
    result = Result([dict(entry) for entry in tally.result.captures], tally.result.gap_kinds)
    name_repeats(result, tally.fingerprints)
    ending = Ending(result, [f"{name}: {text}" for text, name in tally.warnings.items()])
    is_used = ["error" not in entry for entry in result.captures]
    if all(is_used) or (keep_going and any(is_used)):
        try:
            with tempfile.TemporaryDirectory(prefix="auxtrace-") as folder:
                name = binary.fetch(folder) if isinstance(binary, File) else binary
                holders = list(dict.fromkeys(tally.holders.values()))
                ending.content, ending.profile_warnings = write(total, name, holders)
        except Error as error:
            ending.content = error
    return ending


def name_repeats(result: Result, fingerprints: list[list[int]]) -> None:
    seen: dict[int, int] = {}
    for index, held in enumerate(fingerprints):
        first = min((seen.setdefault(fingerprint, index) for fingerprint in held), default=index)
        if first != index:
            result.captures[index]["same_as"] = result.captures[first]["path"]


def write(total: Sum, binary: str | None, holders: list[File]) -> tuple[bytes, list[str]]:
    """Counts carry no code, so a binary that only an archive has is looked for there."""
    for holder in holders if total.needs_binaries else ():
        try:
            return total.write(binary)
        except UnavailableError:
            with holder.local() as path:
                total.find_binaries(path)
    return total.write(binary)
