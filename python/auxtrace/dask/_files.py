"""Files by path or fsspec URL, and the local copies that decoding needs."""

import glob
import os
import posixpath
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from .._native import Opener
from .._types import Images, Path, Paths
from ..errors import Error, InputError, SettingError

StorageOptions = dict[str, Any] | None


@dataclass(frozen=True)
class File:
    """A file or folder that any worker can reach."""

    name: str
    """As the user gave it."""
    fs: fsspec.AbstractFileSystem
    path: str

    @staticmethod
    def of(name: Path, options: StorageOptions) -> "File":
        if not isinstance(name, str) or "://" not in name:
            # A worker has a current folder of its own.
            return File(os.fspath(name), LocalFileSystem(), os.path.abspath(name))
        try:
            return File(name, *fsspec.core.url_to_fs(name, **options or {}))
        except (ImportError, ValueError) as error:
            raise SettingError(f"{name}: {error}") from error

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def size(self) -> int:
        with self._reading():
            info = self.fs.info(self.path)
            return int(self.fs.du(self.path) if info["type"] == "directory" else info["size"] or 0)

    def fetch(self, folder: str) -> str:
        """Its path on this machine. Unless it is there already, it is copied into `folder`."""
        if self.is_local:
            return self.path
        root = self.path.rstrip("/")
        name = posixpath.basename(root)
        copy = os.path.join(tempfile.mkdtemp(dir=folder), name if name.strip(".") else "capture")
        with self._reading():
            if self.fs.isfile(self.path):
                self.fs.get_file(self.path, copy)
                return copy
            self.fs.info(self.path)
            os.mkdir(copy)
            for member in self.fs.find(root):
                # An object store takes any key, even one that would lead out of the folder.
                parts = member.lstrip("/").removeprefix(root.lstrip("/")).split("/")
                if ".." not in parts and parts[-1]:
                    target = os.path.join(copy, *parts)
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    self.fs.get_file(member, target)
        return copy

    @contextmanager
    def local(self) -> Iterator[str]:
        """Its path on this machine, for a while."""
        if self.is_local:
            yield self.path
        else:
            with tempfile.TemporaryDirectory(prefix="auxtrace-") as folder:
                yield self.fetch(folder)

    def write(self, content: bytes) -> None:
        """A local file appears whole or not at all, as an object in a store does anyway."""
        try:
            if self.name == "-":
                sys.stdout.buffer.write(content)
                sys.stdout.buffer.flush()
            elif not self.is_local:
                self.fs.pipe_file(self.path, content)
            elif os.path.exists(self.path) and not os.path.isfile(self.path):
                with open(self.path, "wb") as stream:
                    stream.write(content)
            else:
                target = os.path.realpath(self.path)
                with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as folder:
                    with open(staged := os.path.join(folder, "staged"), "wb") as stream:
                        stream.write(content)
                    os.replace(staged, target)
        except OSError as error:
            raise Error(f"cannot write {self.name}: {error.strerror or error}") from error

    def check_as_output(self, inputs: Sequence["File"]) -> None:
        """Fails now, rather than after all the work."""
        if self.name == "-":
            return
        if self.is_local and not os.path.isdir(os.path.dirname(self.path)):
            raise Error(f"cannot write {self.name}: its folder does not exist; make it")
        if self.fs.exists(self.path) and any(map(self._is_same, inputs)):
            raise SettingError(f"{self.name} is an input; choose another name for the output")

    def _is_same(self, other: "File") -> bool:
        if self.is_local and other.is_local:
            return os.path.exists(other.path) and os.path.samefile(self.path, other.path)
        return (self.fs, self.path) == (other.fs, other.path)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise InputError(f"{self.name}: no such file; check its name") from error
        except Exception as error:  # Each file system has exceptions of its own.
            raise InputError(f"{self.name}: cannot read it: {error!r}") from error


def as_list(paths: Paths | None) -> list[Path]:
    return [] if paths is None else [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def expand(captures: Paths, options: StorageOptions) -> list[File]:
    """The captures in order, with those that each pattern matches by their names."""
    files = []
    for name in as_list(captures):
        file = File.of(name, options)
        # A URL's query begins with `?`.
        is_pattern = isinstance(name, str) and "*" in name and not os.path.exists(name)
        if not is_pattern:
            matches = [file]
        elif "://" in file.name:
            paths = sorted(file.fs.glob(file.path))
            matches = [File(file.fs.unstrip_protocol(path), file.fs, path) for path in paths]
        else:
            matches = [File.of(path, None) for path in sorted(glob.glob(file.name, recursive=True))]
        files += matches or [file]
    if not files:
        raise SettingError("there are no captures; give at least one")
    return files


@dataclass(frozen=True)
class Code:
    """Where the binaries are, in a form that can be sent to workers."""

    symfs: tuple[File, ...]
    images: tuple[tuple[File, int | None], ...]
    vmlinux: File | None
    # Each call reads its binaries anew, since they may have been rebuilt.
    call: uuid.UUID = field(default_factory=uuid.uuid4)

    @staticmethod
    def of(
        symfs: Paths | None, image: Images | None, vmlinux: Path | None, options: StorageOptions
    ) -> "Code":
        placed = image if isinstance(image, dict) else dict.fromkeys(as_list(image))
        return Code(
            tuple(File.of(folder, options) for folder in as_list(symfs)),
            tuple((File.of(path, options), address) for path, address in placed.items()),
            None if vmlinux is None else File.of(vmlinux, options),
        )

    def files(self) -> list[File]:
        return [file for file, _ in self.images] + ([self.vmlinux] if self.vmlinux else [])

    def opener(self) -> Opener:
        """The one that this process's tasks share, so that each binary is read once."""
        with _opening:
            return _open(self)[0]


_opening = threading.Lock()


@lru_cache(maxsize=4)
def _open(code: Code) -> tuple[Opener, tempfile.TemporaryDirectory[str]]:
    copies = tempfile.TemporaryDirectory(prefix="auxtrace-")
    opener = Opener(
        symfs=[folder.fetch(copies.name) for folder in code.symfs],
        image={file.fetch(copies.name): address for file, address in code.images},
        vmlinux=code.vmlinux.fetch(copies.name) if code.vmlinux else None,
    )
    return opener, copies
