"""Starts real ranks. They find each other through a file, and talk over the loopback interface alone."""

import importlib
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Far longer than any run takes, so only a hang reaches it.
PATIENCE = 600
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "NCCL_SOCKET_IFNAME": "lo"}


def _run(arguments, **variables):
    """The exit status, and all that was printed."""
    command, environment = [sys.executable, *map(str, arguments)], os.environ | LOOPBACK | variables
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            printed, _ = process.communicate(timeout=PATIENCE)
        finally:
            process.terminate()
    return process.returncode, printed


def with_torchrun(module, ranks, folder):
    """Each rank is given the path of the file."""
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder / 'launcher'}"]
    launcher = ["torch.distributed.run", f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1", *meeting]
    return _run(["-m", *launcher, "-m", module, folder / "store"], TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1")


def on_their_own(module, ranks, folder):
    """No launcher ends the others when one dies. The last line that is printed has their exit statuses."""
    sizes = dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(ranks))
    return _run(["-m", __name__, module, folder / "store"], **sizes)[1]


def _fork(module, store):
    """The ranks share one import of PyTorch, which takes longer than their checks."""
    main, processes = importlib.import_module(module).main, []
    for rank in range(int(os.environ["WORLD_SIZE"])):
        os.environ["RANK"] = str(rank)
        processes.append(multiprocessing.get_context("fork").Process(target=main, args=(store,)))
        processes[-1].start()
    for process in processes:
        process.join()
    print([process.exitcode for process in processes])


if __name__ == "__main__":
    _fork(*sys.argv[1:])
