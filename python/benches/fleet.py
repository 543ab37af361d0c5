"""Times a profile of many captures with the plain command and with Dask: fleet.py CAPTURE."""

import argparse
import os
import subprocess
import sysconfig
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import distributed

import auxtrace
import auxtrace.dask

LOOPBACK = "127.0.0.1:0"


def least_seconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(args: argparse.Namespace, folder: Path) -> None:
    cores, out = len(os.sched_getaffinity(0)), folder / "out"
    captures = [folder / f"{number}.data" for number in range(args.captures)]
    for path in captures:
        path.symlink_to(args.capture.resolve())
    (folder / "list").write_text("".join(f"{path}\n" for path in captures))

    def command(inputs: str, *more: str) -> None:
        symfs = ["--symfs", args.symfs] if args.symfs else []
        words = ["profile", inputs, *symfs, "--format", args.format, "-o", out, *more]
        subprocess.run([args.trace, *words], check=True, stderr=subprocess.DEVNULL)

    def with_dask() -> None:
        auxtrace.dask.profile(captures, out, format=args.format, symfs=args.symfs, progress=False)

    outputs = set()

    def row(name: str, used: int, work: Callable[[], object]) -> None:
        seconds = least_seconds(work, args.runs)
        outputs.add(out.read_bytes())
        each = 1000 * seconds * used / args.captures
        print(f"{name:28} {used:5} {seconds:8.2f} {args.captures / seconds:11.1f} {each:13.2f}")

    print(f"{'':28} {'cores':>5} {'seconds':>8} {'captures/s':>11} {'core-ms each':>13}")
    row("trace profile -j 1", 1, lambda: command(f"@{folder}/list", "-j", "1"))
    row("trace profile", cores, lambda: command(f"@{folder}/list"))
    row("Dask, no client", cores, with_dask)
    with distributed.Client(
        n_workers=cores,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=LOOPBACK,
        worker_dashboard_address=LOOPBACK,
    ) as client:
        row(f"Dask, {cores} worker processes", cores, with_dask)
        task_seconds = (
            least_seconds(
                lambda: client.gather(client.map(abs, range(1000), pure=False)), args.runs
            )
            / 1000
        )
    if len(outputs) != 1:
        raise SystemExit("the profiles differ")

    capture = auxtrace.open(args.capture, symfs=args.symfs)
    saved, total = capture.counts().save(), capture.counts()
    merge_seconds = least_seconds(lambda: total.add_saved(saved), args.runs)
    print(f"a capture: {args.capture.stat().st_size:,} bytes, {capture.trace_bytes:,} of trace")
    print(f"its counts: {len(saved):,} bytes, merged in {1000 * merge_seconds:.2f} ms")
    print(f"an empty task: {1000 * task_seconds:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path, help="a file, which stands for each of the captures")
    parser.add_argument("--symfs")
    parser.add_argument("--captures", type=int, default=1000)
    parser.add_argument("--format", default="llvm")
    parser.add_argument("--runs", type=int, default=3, help="of each way; the fastest counts")
    parser.add_argument("--trace", default=Path(sysconfig.get_path("scripts")) / "trace")
    args = parser.parse_args()
    warnings.simplefilter("ignore", auxtrace.TraceWarning)  # The captures are all the same one.
    with tempfile.TemporaryDirectory() as folder:
        measure(args, Path(folder))


if __name__ == "__main__":
    main()
