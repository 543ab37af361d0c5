"""The types of arguments that name files."""

from collections.abc import Sequence
from os import PathLike
from typing import TypeAlias

Path: TypeAlias = str | PathLike[str]
Paths: TypeAlias = Path | Sequence[Path]
# A dict gives each file's address, as `--image FILE@ADDR` does.
Images: TypeAlias = Paths | dict[Path, int | None]
