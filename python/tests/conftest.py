"""The test captures, and the command that the package installs."""

import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

import auxtrace

TESTDATA = Path(__file__).parents[2] / "testdata"
TRACE = Path(sysconfig.get_path("scripts")) / "trace"


@dataclass
class Demo:
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "perf.data"

    def open(self) -> auxtrace.Capture:
        return auxtrace.open(self.data, symfs=self.folder)

    def trace(self, *words: object) -> bytes:
        """What the command prints for this capture."""
        command = [TRACE, *map(str, words), self.data, "--symfs", self.folder]
        return subprocess.run(command, check=True, capture_output=True).stdout


@pytest.fixture(params=["etm", "pt"])
def demo(request: pytest.FixtureRequest) -> Demo:
    return Demo(TESTDATA / request.param)


@pytest.fixture
def pt() -> Demo:
    return Demo(TESTDATA / "pt")
