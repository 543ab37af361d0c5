"""Dask's results beside the command's: locally, and on a scheduler with two worker processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import distributed
import fsspec
import pyarrow
import pytest
from conftest import TESTDATA, TRACE, Demo

import auxtrace
import auxtrace.dask

PT, ETM = TESTDATA / "pt", TESTDATA / "etm"
# Small enough to split a test capture.
SMALL = 30_000


def trace(*words: object) -> bytes:
    return subprocess.run([TRACE, *map(str, words)], check=True, capture_output=True).stdout


@pytest.fixture(scope="module")
def cluster() -> Iterator[distributed.LocalCluster]:
    loopback = "127.0.0.1:0"
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        memory_limit=0,
        dashboard_address=loopback,
        worker_dashboard_address=loopback,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster: distributed.LocalCluster) -> Iterator[distributed.Client]:
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture(params=["local", "cluster"])
def anywhere(request: pytest.FixtureRequest) -> None:
    if request.param == "cluster":
        request.getfixturevalue("client")


@pytest.fixture
def fleet(tmp_path: Path) -> list[Path]:
    """Captures of both programs. A byte or more at its end makes each a capture of its own."""
    captures = [tmp_path / f"{number:02}.data" for number in range(12)]
    for number, path in enumerate(captures):
        path.write_bytes(([PT, ETM][number % 2] / "perf.data").read_bytes() + bytes(number))
    return captures


def tasks_run(client: distributed.Client) -> list[int]:
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize(
    "form", ["bolt", "bolt-traces", "autofdo", "llvm-sample", "gcc", "lcov", "counts"]
)
def test_the_bytes_are_the_commands(fleet: list[Path], tmp_path: Path, form: str) -> None:
    binary = None if form == "counts" else PT / "demo"
    result = auxtrace.dask.profile(
        fleet[:3], out := tmp_path / "out", format=form, symfs=[PT, ETM], binary=binary
    )
    options = ["--symfs", PT, "--symfs", ETM, *["--binary", binary] * bool(binary)]
    wanted = trace("profile", *fleet[:3], "--format", form, *options, "--report", tmp_path / "r")
    assert out.read_bytes() == wanted
    assert result.captures == json.loads((tmp_path / "r").read_text())["captures"]


@pytest.mark.parametrize("form", ["folded", "svg", "pprof"])
def test_call_stacks_add_up_too(fleet: list[Path], tmp_path: Path, form: str) -> None:
    out = tmp_path / "out"
    auxtrace.dask.profile(fleet[:3], out, format=form, symfs=TESTDATA, inline=True)
    wanted = trace("profile", *fleet[:3], "--format", form, "--symfs", TESTDATA, "--inline")
    assert out.read_bytes() == wanted


def test_the_parts_of_a_capture_add_up_to_it(
    demo: Demo, client: distributed.Client, tmp_path: Path
) -> None:
    before, out = sum(tasks_run(client)), tmp_path / "out"
    result = auxtrace.dask.profile(
        demo.data, out, format="counts", symfs=demo.folder, task_bytes=SMALL
    )
    assert sum(tasks_run(client)) - before >= 3
    assert out.read_bytes() == demo.trace("profile", "--format", "counts", "--report", out)
    assert result.captures == json.loads(out.read_text())["captures"]


class DieOnce(distributed.WorkerPlugin):
    """The first worker to finish its third task dies, with all the results that it has."""

    def __init__(self, mark: Path) -> None:
        self.mark, self.finished = mark, 0

    def transition(self, key: object, start: str, finish: str, **_: object) -> None:
        self.finished += start == "executing" and finish == "memory"
        if self.finished == 3 and not self.mark.exists():
            self.mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def test_the_bytes_stay_the_same_after_a_worker_dies(
    fleet: list[Path], client: distributed.Client, tmp_path: Path
) -> None:
    out, mark = tmp_path / "out", tmp_path / "died"
    client.register_plugin(DieOnce(mark), name="die")
    # One capture to a task makes the tree two levels deep.
    size = max(path.stat().st_size for path in fleet)
    auxtrace.dask.profile(fleet, out, format="counts", symfs=TESTDATA, task_bytes=size)
    assert mark.exists()
    assert out.read_bytes() == trace("profile", *fleet, "--format", "counts", "--symfs", TESTDATA)


@pytest.mark.usefixtures("anywhere")
def test_bad_captures_are_listed(tmp_path: Path) -> None:
    empty, large, absent, out = (tmp_path / name for name in ("empty", "large", "absent", "out"))
    empty.touch()
    large.write_bytes(bytes(3 * SMALL))
    # The last is sound, but its program is not found.
    bad = [empty, large, ETM / "perf.data"]

    def run(captures: list[Path], keep_going: bool) -> auxtrace.dask.Result:
        return auxtrace.dask.profile(
            captures, out, format="llvm", symfs=PT, keep_going=keep_going, task_bytes=SMALL
        )

    with pytest.raises(auxtrace.InputError, match="absent: no such file"):
        run([PT / "perf.data", absent], False)
    for captures, keep_going in ([PT / "perf.data", *bad], False), (bad, True):
        with pytest.raises(auxtrace.InputError, match=r"(?s)3 of.*empty.*large.*/demo.*not found"):
            run(captures, keep_going)
    assert not out.exists()

    with pytest.warns(auxtrace.TraceWarning, match="4 of 5 captures"):
        result = run([absent, PT / "perf.data", *bad], True)
    assert list(result.left_out) == [str(path) for path in [absent, *bad]]
    assert out.read_bytes() == Demo(PT).trace("profile", "--format", "llvm")


def test_repeats_and_gaps_are_warnings(tmp_path: Path) -> None:
    saved, half = tmp_path / "saved", tmp_path / "half"
    saved.write_bytes(Demo(PT).trace("profile", "--format", "counts"))
    half.write_bytes((PT / "perf.data").read_bytes()[:40_000])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = auxtrace.dask.profile(
            [PT / "perf.data", half, saved], tmp_path / "out", format="bolt", symfs=PT
        )
    assert result.captures[2]["same_as"] == str(PT / "perf.data")
    assert [kind["capture"] for kind in result.gap_kinds] == [str(half)]
    assert any("counts twice" in str(it.message) for it in caught)
    assert any(it.category is auxtrace.GapWarning for it in caught)


@pytest.mark.usefixtures("anywhere")
def test_captures_and_code_come_from_urls(fleet: list[Path], tmp_path: Path) -> None:
    with zipfile.ZipFile(store := tmp_path / "store.zip", "w") as archive:
        for path in fleet[:6:2]:
            archive.write(path, f"today/{path.name}")
        archive.write(PT / "demo", "root/demo")
    auxtrace.dask.profile(
        f"zip://today/*.data::{store}",
        "memory://out",
        format="lcov",
        symfs=f"zip://root::{store}",
        binary=f"zip://root/demo::{store}",
    )
    wanted = trace("profile", *fleet[:6:2], "--format", "lcov", "--symfs", PT)
    assert fsspec.filesystem("memory").cat("out") == wanted


def test_an_archive_brings_its_own_binaries(tmp_path: Path) -> None:
    Demo(PT).trace("archive", "-o", archive := tmp_path / "run.tar")
    auxtrace.dask.profile(archive, out := tmp_path / "out", format="llvm-sample")
    assert out.read_bytes() == trace("profile", archive, "--format", "llvm-sample")


def test_mistakes_are_refused_and_lose_nothing(tmp_path: Path) -> None:
    capture, out = Path(shutil.copy(PT / "perf.data", tmp_path)), tmp_path / "out"
    with pytest.raises(auxtrace.SettingError, match="is an input"):
        auxtrace.dask.profile(capture, capture, format="bolt", symfs=PT)
    with pytest.raises(auxtrace.SettingError, match="not a format"):
        auxtrace.dask.profile(capture, out, format="typo")
    with pytest.raises(auxtrace.InputError, match="no such folder"):
        auxtrace.dask.profile(capture, out, format="bolt", symfs="typo", keep_going=True)
    with pytest.raises(auxtrace.UnavailableError, match="never ran"):
        auxtrace.dask.profile(capture, out, format="bolt", symfs=PT, binary="typo")
    assert os.listdir(tmp_path) == ["perf.data"]


@pytest.mark.usefixtures("anywhere")
def test_the_progress_bar_is_on_standard_error(
    tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    auxtrace.dask.profile(PT / "perf.data", tmp_path / "o", format="bolt", symfs=PT, progress=True)
    printed = capsys.readouterr()
    assert not printed.out
    assert "100%" in printed.err


def test_the_command_line_runs_on_a_scheduler(
    fleet: list[Path], client: distributed.Client, tmp_path: Path
) -> None:
    (tmp_path / "list").write_text("\ufeff00.data\r\n\r\nabsent\r\n02.data", newline="")
    before = sum(tasks_run(client))
    words = f"@list --format llvm --keep-going --strict --report report --symfs {PT}".split()
    command = [sys.executable, "-m", "auxtrace.dask", "--scheduler", client.scheduler.address]
    ran = subprocess.run([*command, *words], cwd=tmp_path, capture_output=True)
    assert ran.returncode == 3, ran.stderr
    assert ran.stdout == trace("profile", *fleet[:4:2], "--format", "llvm", "--symfs", PT)
    assert b"absent: No such file" in ran.stderr
    assert len(json.loads((tmp_path / "report").read_text())["captures"]) == 3
    assert sum(tasks_run(client)) > before


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("view", ["branches", "calls"])
def test_a_table_has_the_rows_of_its_captures_in_order(view: str) -> None:
    captures, fields = [PT / "perf.data", ETM / "perf.data"], ["tid", "time", "function"]
    frame = auxtrace.dask.table(captures, view, fields, symfs=TESTDATA, task_bytes=SMALL)
    tables = [auxtrace.open(path, symfs=TESTDATA).table(view, fields) for path in captures]
    wanted = pyarrow.concat_tables(map(pyarrow.table, tables))
    assert frame.compute().to_dict("list") == wanted.to_pydict()
    if view == "branches":
        assert sum(frame.map_partitions(len).compute() > 0) > len(captures)


def test_a_table_says_which_capture_a_row_is_of(fleet: list[Path]) -> None:
    frame = auxtrace.dask.table(fleet, "branches", ["capture", "to"], symfs=TESTDATA)
    assert frame.npartitions < len(fleet) or (os.cpu_count() or 1) >= 3
    assert str(frame.dtypes["to"]) == "uint64[pyarrow]"
    rows = frame["capture"].value_counts().compute()
    assert rows[str(fleet[0])] == Demo(PT).open().counts().branches
    assert len(rows) == len(fleet)
