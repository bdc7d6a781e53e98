"""Runs the vendor's assembler, with all of its checks of synchronisation."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = ("--check-sync-ids", "--check-sync-interference", "--check-sync-self-coverage")


def assemble(text, machine, options=CHECKS):
    """Gives the C++ that it writes, and fails the test with its complaints if it refuses."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("ptoas is built only for x86-64 Linux")
    command = [
        Path(sys.executable).with_name("ptoas"),
        "--pto-level=level3",
        f"--pto-arch={machine.processor}",
    ]
    done = subprocess.run([*command, *options, "-", "-o", "-"], input=text, capture_output=True, text=True)
    complaints = [line for line in done.stderr.splitlines() if not line.endswith(" OK")]
    assert done.returncode == 0, "\n".join(complaints)[:4000]
    return done.stdout
