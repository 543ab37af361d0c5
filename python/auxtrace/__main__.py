"""The `trace` command."""

import signal
import sys

from ._native import run_command


def main() -> None:
    # The command, and a program that it records, get the signals that Python started with.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    sys.exit(run_command(["trace", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
