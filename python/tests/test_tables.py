"""Views as Arrow streams."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow
import pytest
from conftest import Demo

import auxtrace

ADDRESSES = {"from", "to", "start", "end", "ip", "vaddr", "source"}


def in_json(row: dict[str, object]) -> dict[str, object]:
    return {k: hex(v) if k in ADDRESSES and isinstance(v, int) else v for k, v in row.items()}


@pytest.mark.parametrize(
    ("view", "fields"),
    [
        ("branches", "tid,cpu,source,time,cycles,kind,from,to,vaddr,to_function"),
        ("ranges", "start,end,insns"),
        ("insns", "ip,asm"),
        ("calls", None),
        ("stack", None),
        ("events", None),
        ("packets", None),
    ],
)
def test_rows_are_those_of_the_command(demo: Demo, view: str, fields: str | None) -> None:
    table = demo.open().select(cpus=[1]).table(view, fields and fields.split(","))
    options = ["-F", fields] if fields else []
    lines = demo.trace("show", view, "--cpu", 1, "--format", "jsonl", *options).splitlines()
    rows = pyarrow.table(table)
    rows.validate(full=True)
    assert len(rows) == len(lines) > 0
    some = range(0, len(lines), 1 + len(lines) // 5000)
    assert list(map(in_json, rows.take(list(some)).to_pylist())) == [
        json.loads(lines[at]) for at in some
    ]


def test_types_are_known_before_any_row(pt: Demo) -> None:
    table = pt.open().table("branches", ["tid", "time", "from", "sym"])
    assert [str(it) for it in pyarrow.schema(table).types] == [
        "int32",
        "uint64",
        "uint64",
        "large_string",
    ]
    assert table.summary is None


def test_each_reader_gets_all_rows(pt: Demo) -> None:
    branches = pt.open().table("branches", ["cpu", "to", "kind"])
    query = "select count(*), sum(\"to\") filter (kind = 'call') from branches"
    [(count, total)] = duckdb.sql(query).fetchall()
    assert count == branches.summary["branches"] > 0
    frame = polars.DataFrame(branches)
    assert (len(frame), frame.filter(kind="call")["to"].sum()) == (count, total)
    frame = pandas.DataFrame.from_arrow(branches)
    assert (len(frame), frame[frame["kind"] == "call"]["to"].sum()) == (count, total)


def test_rows_do_not_depend_on_the_threads(demo: Demo) -> None:
    one, many = (pyarrow.table(demo.open().select(jobs=jobs).table("ranges")) for jobs in (1, 5))
    assert one.equals(many)


def test_selections_narrow_the_rows(pt: Demo) -> None:
    def times(capture: auxtrace.Capture) -> list[int]:
        return pyarrow.table(capture.table("branches", ["time"]))["time"].to_pylist()

    everything = times(pt.open())
    middle = everything[len(everything) // 2]
    assert times(pt.open().select(time=(None, middle))) == [it for it in everything if it <= middle]
    assert times(pt.open().select(tid=1).select(jobs=1)) == []


@pytest.mark.parametrize("view", ["branches", "calls", "events"])
def test_parts_make_up_the_whole(demo: Demo, view: str) -> None:
    parts = [demo.open().select(part=(index, 3)).table(view) for index in range(3)]
    assert pyarrow.concat_tables(map(pyarrow.table, parts)) == pyarrow.table(
        demo.open().table(view)
    )


@pytest.mark.parametrize(
    ("view", "options"),
    [
        ("insns", {"last": 7}),
        ("events", {"last": 2}),
        ("packets", {"last": 2}),
        ("calls", {"last": 5}),
        ("calls", {"function": "main", "min_duration": "5000i"}),
    ],
)
def test_options_are_those_of_the_command(pt: Demo, view: str, options: dict[str, object]) -> None:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    lines = pt.trace("show", view, "--format", "jsonl", *flags).splitlines()
    rows = pyarrow.table(pt.open().table(view, **options)).to_pylist()
    assert list(map(in_json, rows)) == list(map(json.loads, lines)) != []


def test_a_stream_that_is_dropped_stops_its_threads(pt: Demo) -> None:
    def decoders() -> int:
        names = f"cat /proc/{os.getpid()}/task/*/comm"
        return subprocess.run(names, shell=True, capture_output=True).stdout.count(b"auxtrace")

    reader = pyarrow.RecordBatchReader.from_stream(pt.open().select(jobs=1).table("insns", ["ip"]))
    reader.read_next_batch()
    time.sleep(0.5)
    assert decoders() > 0, "the decoder did not wait for its reader"
    del reader
    deadline = time.monotonic() + 60
    while decoders():
        assert time.monotonic() < deadline
        time.sleep(0.01)


# The signal comes in the middle of the reader's loop.
INTERRUPTED = """
import signal, sys, time, auxtrace, pyarrow
capture = auxtrace.open(sys.argv[1], symfs=sys.argv[2]).select(jobs=1)
table = capture.table("insns", ["ip", "sym", "line", "asm", "bytes"] * 8)
reader = pyarrow.RecordBatchReader.from_stream(table)
signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
try:
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    try:
        reader.read_all()
    finally:
        time.sleep(0.1)
except KeyboardInterrupt:
    print("interrupted", table.summary)
"""


def test_ctrl_c_stops_a_reader(pt: Demo) -> None:
    ran = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, pt.data, pt.folder], capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == ("interrupted None\n", "")


def test_info_is_that_of_the_command(demo: Demo) -> None:
    assert demo.open().info(threads=True) == json.loads(demo.trace("info", "--json"))


def test_the_manual_runs(pt: Demo, tmp_path: Path) -> None:
    root = pt.folder.parents[1]
    (tmp_path / "testdata").symlink_to(root / "testdata")
    example = (root / "docs/python.md").read_text().split("```python\n")[1].split("```")[0]
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
    assert len(polars.read_parquet(tmp_path / "branches.parquet")) == pt.open().counts().branches
