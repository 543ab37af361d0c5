"""Times the rows of a capture as they arrive in Python: rows.py CAPTURE [--symfs DIR]."""

import argparse
import os
import resource
import time

import pyarrow

import auxtrace

TABLES = [
    ("branches", "from,to"),
    ("branches", "tid,time,from,to"),
    ("branches", "function,to_function"),
    ("insns", "tid,ip"),
]


def measure(table: auxtrace.Table, runs: int) -> tuple[int, float]:
    """How many rows the table has, and the least time that reading them takes."""
    rows, times = 0, []
    for _ in range(runs):
        start = time.perf_counter()
        rows = sum(batch.num_rows for batch in pyarrow.RecordBatchReader.from_stream(table))
        times.append(time.perf_counter() - start)
    return rows, min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture")
    parser.add_argument("--symfs")
    parser.add_argument("--runs", type=int, default=3, help="of each table; the fastest counts")
    args = parser.parse_args()

    capture, cores = auxtrace.open(args.capture, symfs=args.symfs), sorted(os.sched_getaffinity(0))
    print(f"{'':32} {'cores':>5} {'rows':>13} {'seconds':>8} {'M rows/s':>9} {'peak MB':>8}")
    for count in sorted({1, len(cores)}):
        # New threads inherit this, so the reader shares its cores with the decoder.
        os.sched_setaffinity(0, cores[:count])
        for view, fields in TABLES:
            table = capture.select(jobs=count).table(view, fields.split(","))
            rows, seconds = measure(table, args.runs)
            name, peak = f"{view} {fields}", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            rate = rows / seconds / 1e6
            print(f"{name:32} {count:5} {rows:13,} {seconds:8.3f} {rate:9.1f} {peak >> 10:8}")


if __name__ == "__main__":
    main()
