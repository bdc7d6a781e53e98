"""The long mode of a random-program check."""

import sys
import traceback


def check_from_command_line(check):
    """Checks the seeds from the first argument up to the second, and exits with the verdict."""
    failures = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            check(seed)
        except Exception:
            failures += 1
            traceback.print_exc(limit=-2)
    sys.exit(f"{failures} programs failed" if failures else 0)
