"""A view of many captures as a Dask DataFrame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import dask.dataframe
import pandas
import pyarrow

from .._native import empty_table
from .._types import Images, Path, Paths
from ..errors import InputError
from ._files import Code, StorageOptions, expand
from ._plan import Part, plan, sizes

# The rows of a byte of trace take a hundred bytes or more.
TASK_BYTES = 1 << 20
# The other views' rows depend on all that came before them.
DIVISIBLE = ("branches", "ranges", "insns")
# The field that says which capture a row is of.
CAPTURE = "capture"


def table(
    captures: Paths,
    view: str,
    fields: Sequence[str] | None = None,
    *,
    symfs: Paths | None = None,
    image: Images | None = None,
    vmlinux: Path | None = None,
    inline: bool = False,
    task_bytes: int = TASK_BYTES,
    storage_options: StorageOptions = None,
) -> dask.dataframe.DataFrame:
    """The rows of a view of `trace show`, in the order of the captures.

    Besides the view's own fields there is `capture`. Each partition has about `task_bytes` of the
    captures' files, and is decoded only when it is needed.
    """
    own = empty_table(view, [name for name in fields or () if name != CAPTURE], inline=inline)
    code = Code.of(symfs, image, vmlinux, storage_options)
    reader = Reader(code, view, tuple(fields or own.fields), tuple(own.fields), inline)
    files = expand(captures, storage_options)
    found = sizes(files)
    if errors := [str(size) for size in found if isinstance(size, InputError)]:
        raise InputError("\n".join(errors))
    most_parts = math.inf if view.lower() in DIVISIBLE else 1
    partitions: list[list[Part]] = []
    for group in plan(files, [it for it in found if isinstance(it, int)], task_bytes, most_parts):
        partitions += [[part] for part in group] if group[0].count > 1 else [group]
    meta = reader.frame([reader.label(pyarrow.table(own), "")], reader.fields)
    frame: dask.dataframe.DataFrame = dask.dataframe.from_map(
        read_partition, partitions, reader=reader, meta=meta, label="read-trace"
    )
    return frame


@dataclass(frozen=True)
class Reader:
    code: Code
    view: str
    fields: tuple[str, ...]
    own_fields: tuple[str, ...]
    """Those of the view, of which there is at least one."""
    inline: bool

    def read(self, part: Part, columns: Sequence[str]) -> pyarrow.Table:
        fields = [name for name in self.own_fields if name in columns] or self.own_fields[:1]
        with part.file.local() as path:
            capture = self.code.opener().open(path).select(jobs=1, part=(part.index, part.count))
            rows = pyarrow.table(capture.table(self.view, fields, inline=self.inline))
        return self.label(rows, part.file.name)

    def label(self, rows: pyarrow.Table, name: str) -> pyarrow.Table:
        if CAPTURE not in self.fields:
            return rows
        names = pyarrow.repeat(pyarrow.scalar(name, pyarrow.large_string()), rows.num_rows)
        return rows.append_column(CAPTURE, names)

    @staticmethod
    def frame(tables: list[pyarrow.Table], columns: Sequence[str]) -> pandas.DataFrame:
        # NumPy's types would turn a column with a null into floats, which cannot hold an address.
        rows = pyarrow.concat_tables(tables).select(list(columns))
        return rows.to_pandas(types_mapper=pandas.ArrowDtype)


def read_partition(
    parts: list[Part], reader: Reader, columns: Sequence[str] | None = None
) -> pandas.DataFrame:
    """Dask gives the `columns` that it needs, so that no other is looked up."""
    columns = reader.fields if columns is None else columns
    return reader.frame([reader.read(part, columns) for part in parts], columns)
