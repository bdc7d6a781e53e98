"""Starts real ranks. They find each other through a file, and talk over the loopback interface alone."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Far longer than any run takes, so only a hang reaches it.
PATIENCE = 600
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "NCCL_SOCKET_IFNAME": "lo"}


def _start(arguments, **variables):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | LOOPBACK | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def _outcomes(processes):
    with contextlib.ExitStack() as ending:
        for process in processes:
            ending.enter_context(process)
            ending.callback(process.terminate)
        printed = [process.communicate(timeout=PATIENCE)[0] for process in processes]
    return [(process.returncode, text) for process, text in zip(processes, printed, strict=True)]


def with_torchrun(module, ranks, folder):
    """The launcher's exit status, and what all ranks printed. Each is given the path of the file."""
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder / 'launcher'}"]
    launcher = [
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={ranks}",
        "--local-addr=127.0.0.1",
        *meeting,
    ]
    process = _start([*launcher, "-m", module, folder / "store"], TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")
    return _outcomes([process])[0]


def on_their_own(module, ranks, folder):
    """The same for each rank. No launcher ends the others when one dies."""
    sizes = dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(ranks))
    return _outcomes([_start(["-m", module, folder / "store"], RANK=str(n), **sizes) for n in range(ranks)])
