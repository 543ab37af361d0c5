"""Counts, profiles and reports."""

import json
import subprocess
import sys

import pyarrow
import pytest
from conftest import TESTDATA, Demo

import auxtrace


@pytest.mark.parametrize("name", ["bolt", "llvm", "autofdo", "llvm-sample", "gcc", "lcov"])
def test_merged_counts_give_the_profile_of_the_command(demo: Demo, name: str) -> None:
    saved, merged = demo.open().counts().save(), auxtrace.Counts(auxtrace.Opener(symfs=demo.folder))
    merged.add_saved(saved)
    merged.add_saved(saved)
    assert merged.profile(name) == demo.trace("profile", "--format", name, demo.data)


def test_traces_are_counted_on_request(pt: Demo) -> None:
    counts = auxtrace.Counts()
    summary = counts.add(pt.open(), traces=True)
    assert (summary["branches"], summary["gaps"]) == (counts.branches, [])
    assert counts.profile("bolt-traces") == pt.trace("profile", "--format", "bolt-traces")


@pytest.mark.parametrize("by", ["function", "line"])
def test_a_report_is_that_of_the_command(demo: Demo, by: str) -> None:
    lines = demo.trace("report", "--by", by, "--format", "jsonl").splitlines()
    rows = pyarrow.table(demo.open().counts().report(by)).to_pylist()
    assert [{**row, "share": round(row["share"], 2)} for row in rows] == list(
        map(json.loads, lines)
    )


def test_latencies_are_those_of_the_command(pt: Demo) -> None:
    lines = pt.trace("report", "--by", "call", "--format", "jsonl").splitlines()
    assert pyarrow.table(pt.open().latencies()).to_pylist() == list(map(json.loads, lines)) != []


def test_a_baseline_gives_each_change(pt: Demo) -> None:
    whole, parts = pt.open().counts(), [pt.open().select(cpus=[cpu]).counts() for cpu in (0, 1)]
    changes = pyarrow.table(parts[0].report(fields=["change"], baseline=whole))["change"]
    rest = pyarrow.table(parts[1].report(fields=["insns"]))["insns"]
    assert sum(changes.to_pylist()) == -sum(rest.to_pylist()) < 0
    assert set(pyarrow.table(whole.report(baseline=whole))["change"].to_pylist()) == {0}


def test_a_baseline_that_lacks_a_binary_is_a_warning(pt: Demo) -> None:
    baseline = auxtrace.Counts(auxtrace.Opener(symfs=pt.folder))
    for demo in (pt, Demo(TESTDATA / "etm")):
        baseline.add_saved(demo.open().counts().save())
    with pytest.warns(auxtrace.TraceWarning, match="in the baseline, .*not found"):
        pt.open().counts().report(baseline=baseline)


FORKED = """
import os, signal, sys, auxtrace
def work():
    capture = auxtrace.open(sys.argv[1], symfs=sys.argv[2])
    counts = capture.counts()
    return capture.info(), counts.report("line"), counts.profile("llvm-sample")
work()
if os.fork() == 0:
    signal.alarm(60)
    work()
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_forked_process_can_work_too(pt: Demo) -> None:
    subprocess.run([sys.executable, "-c", FORKED, pt.data, pt.folder], check=True)
