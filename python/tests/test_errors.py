"""What goes wrong, and how the user hears of it."""

import subprocess
from pathlib import Path

import pyarrow
import pytest
from conftest import TRACE, Demo

import auxtrace


def test_a_wrong_argument_gets_the_choices(pt: Demo) -> None:
    with pytest.raises(auxtrace.SettingError, match="branches, ranges"):
        pt.open().table("jumps")
    with pytest.raises(ValueError, match="its fields are from, to"):
        pt.open().table("branches", ["ip"])
    with pytest.raises(auxtrace.SettingError, match="bolt"):
        auxtrace.Counts().profile("perf")
    for wrong in {"cpus": []}, {"time": (2, 1)}, {"jobs": 0}, {"part": (2, 2)}:
        with pytest.raises(auxtrace.SettingError):
            pt.open().select(**wrong)


def test_a_bad_input_is_named(tmp_path: Path) -> None:
    with pytest.raises(auxtrace.InputError, match="absent"):
        auxtrace.open(tmp_path / "absent")
    with pytest.raises(auxtrace.InputError):
        auxtrace.Counts().add_saved(b"no counts")


def test_a_missing_binary_is_an_error_with_its_remedy(demo: Demo, tmp_path: Path) -> None:
    capture = auxtrace.open(demo.data, symfs=tmp_path)
    for read in capture.counts, lambda: pyarrow.table(capture.table("branches")):
        with pytest.raises(auxtrace.UnavailableError, match=r"(?s)missing-code.*--symfs"):
            read()


def test_gaps_are_warned_of_and_listed(pt: Demo, tmp_path: Path) -> None:
    data = bytearray(pt.data.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8] = b"\x02\xff" * 4
    (tmp_path / "perf.data").write_bytes(data)
    table = auxtrace.open(tmp_path / "perf.data", image=pt.folder / "demo").table(
        "branches", ["to"]
    )
    with pytest.warns(auxtrace.GapWarning, match="the trace has gaps"):
        rows = pyarrow.table(table)
    assert len(rows) == table.summary["branches"]
    assert sum(gap["bytes"] for gap in table.summary["gaps"]) == table.summary["gap_bytes"] > 0
    # The tests turn warnings into errors, as a user would for `--strict`.
    with pytest.raises(pyarrow.ArrowInvalid, match="GapWarning"):
        pyarrow.table(table)


@pytest.mark.parametrize(("words", "status"), [("--version", 0), ("info absent", 1), ("show", 2)])
def test_the_command_keeps_its_exit_status(words: str, status: int) -> None:
    assert subprocess.run([TRACE, *words.split()], capture_output=True).returncode == status
