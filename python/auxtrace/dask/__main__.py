"""`trace profile` on a Dask cluster, or with no scheduler on this machine's cores."""

import argparse
import codecs
import json
import os
import sys
import warnings
from contextlib import AbstractContextManager, nullcontext

import distributed
import fsspec

from ..errors import Error, InputError, SettingError
from . import Result, profile
from ._files import File
from ._profile import TASK_BYTES


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m auxtrace.dask", description=__doc__)
    add = parser.add_argument
    add("captures", nargs="+", metavar="CAPTURE", help="a path, URL, pattern with *, or @LIST")
    add("--format", required=True, help="as for `trace profile`")
    add("-o", "--output", default="-", metavar="OUT", help="a path or URL; - is standard output")
    add("--binary", metavar="FILE", help="a file, name or build id [default: the traced program]")
    add("--symfs", action="append", metavar="DIR", help="look for binaries here; repeatable")
    add("--image", action="append", metavar="FILE", help="an ELF file with more code; repeatable")
    add("--vmlinux", metavar="FILE", help="the kernel's code")
    add("--inline", action="store_true", help="give inlined functions frames in flame graphs")
    add("--keep-going", action="store_true", help="name bad captures, and go on without them")
    add("--strict", action="store_true", help="exit 3 if there is a gap, or a capture is left out")
    add("--report", metavar="FILE", help="write the totals of each capture as JSON")
    add("--task-bytes", type=int, default=TASK_BYTES, metavar="N", help="of captures for one task")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--scheduler", metavar="ADDRESS", help="that of `dask scheduler`")
    where("--scheduler-file", metavar="FILE", help="the one that `dask scheduler` wrote")
    return parser


def listed(name: str) -> list[str]:
    """The captures that an argument stands for."""
    if not name.startswith("@") or os.path.exists(name):
        return [name]
    try:
        with sys.stdin.buffer if name == "@-" else fsspec.open(name[1:]) as stream:
            content = stream.read()
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16") if is_wide else os.fsdecode(content).removeprefix("\ufeff")
    except (OSError, ValueError) as error:
        raise InputError(f"{name}: cannot read this list of captures: {error}") from error
    names = [line for line in text.replace("\r", "\n").split("\n") if line.strip()]
    if "\0" in text or not names:
        raise InputError(f"{name}: it lists no capture; put one on each line")
    return names


def connect(args: argparse.Namespace) -> AbstractContextManager[object]:
    if args.scheduler is None and args.scheduler_file is None:
        return nullcontext()
    if args.scheduler_file and not os.path.exists(args.scheduler_file):
        # Dask would wait for it for ever.
        raise InputError(f"{args.scheduler_file}: no such file; start `dask scheduler` first")
    try:
        return distributed.Client(args.scheduler, scheduler_file=args.scheduler_file)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach the scheduler: {error}") from error


def run(args: argparse.Namespace) -> Result:
    captures = [capture for name in args.captures for capture in listed(name)]
    inputs = [File.of(name.removeprefix("@"), None) for name in {*args.captures, *captures}]
    for output in filter(None, [args.output, args.report]):
        File.of(output, None).check_as_output(inputs)
    if args.report == args.output:
        raise SettingError("--report and the output go to the same file; choose another")
    with connect(args):
        result = profile(
            captures,
            args.output,
            format=args.format,
            symfs=args.symfs,
            binary=args.binary,
            image=args.image,
            vmlinux=args.vmlinux,
            inline=args.inline,
            keep_going=args.keep_going,
            task_bytes=args.task_bytes,
        )
    if args.report:
        report = {**result.totals, "gap_kinds": result.gap_kinds, "captures": result.captures}
        File.of(args.report, None).write(json.dumps(report, indent=2).encode() + b"\n")
    return result


def main() -> int:
    args = parser().parse_args()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        result = run(args)
    except (Error, distributed.KilledWorker) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, SettingError) else 1
    except KeyboardInterrupt:
        return 130
    used = sum("error" not in entry for entry in result.captures)
    print(f"{result.totals['instructions']:,} instructions from {used:,} captures", file=sys.stderr)
    return 3 if args.strict and (result.gap_kinds or result.left_out) else 0


if __name__ == "__main__":
    sys.exit(main())
