"""What each real rank checks."""

import copy
import datetime
import itertools
import os
import signal
import sys
import typing
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist

import tilewright as tw
from examples import expert_parallel, tensor_parallel_layer
from tests.programs.comparing import assert_close, outputs
from tests.ranks import programs
from tests.ranks.meanings import check_meanings, check_mismatches
from tests.ranks.programs import PROGRAMS, cutting_small_blocks
from tilewright.profiles import TASKS, Track
from tilewright.profiles.collectives import NETWORK, WAITS
from tilewright.transport.agreement import CONTEXT
from tilewright.transport.messages import PIECES, Kind
from tilewright.transport.process_groups import PROCESS_GROUPS
from tilewright.trials import COLLECTIVE_RUNS

TIMEOUT = datetime.timedelta(seconds=120)


def check(program, compiled, rank, ranks):
    """Only the first rank compiles, so the others also show that its messages are as theirs are."""
    ours, theirs = (copy.deepcopy(PROGRAMS[program](rank, ranks)) for _ in range(2))
    expected = outputs(program(*theirs), theirs)
    assert_close(outputs((program if rank else compiled)(*ours), ours), expected)


def check_programs(rank, ranks):
    check_mismatches(rank)
    check_meanings(rank, ranks)
    for program in (programs.until_all_agree, programs.splits_from_values, programs.product_then_sum):
        check(program, tw.jit(program), rank, ranks)


def check_other_targets(rank, ranks):
    os.environ["TRITON_INTERPRET"] = "1"
    for program in (programs.until_all_agree, programs.splits_from_values, programs.product_then_sum):
        check(program, tw.jit(program, target="cuda"), rank, ranks)
    check(programs.in_a_loop, tw.jit(programs.in_a_loop, target="ascend-910b"), rank, ranks)


def check_groups(rank):
    fast, outer, x = tw.jit(lambda x, group: tw.all_gather(x, group=group)), dist.new_group([0, 2]), [rank]
    assert fast(np.array(x), None).tolist() == fast(torch.tensor(x), dist.group.WORLD).tolist() == [0, 1, 2]
    if rank == 1:
        with pytest.raises(ValueError, match="rank 1 isn't a member"):
            fast(np.array(x), outer)
    else:
        assert fast(np.array(x), outer).tolist() == [0, 2]
        check_meanings(rank // 2, 2, outer)


def functional(x, w, rank):
    """The broadcast is left to PyTorch, and depends on none of the collectives around it."""
    from torch.distributed import _functional_collectives as functional

    world = dist.group.WORLD
    total = functional.all_reduce(x @ w, "sum", world).relu()
    first = functional.broadcast(w, 0, world)
    gathered = functional.all_gather_tensor(x.T.contiguous() + 1, 0, world)
    share = functional.reduce_scatter_tensor(x.bfloat16(), "avg", 0, world)
    traded = functional.all_to_all_single(x * 2, [[1, 2], [3, 2]][rank], [[1, 3], [2, 2]][rank], world)
    nothing = functional.all_reduce(x[:0], "sum", world)
    in_place = x + 1
    dist.all_reduce(in_place, dist.ReduceOp.MAX)
    return total, first + 0, gathered + 0, share + 0, traded + 0, nothing + 0, in_place


def check_torch(rank):
    torch.manual_seed(rank)
    x, w = torch.randn(4, 6), torch.randn(6, 3)
    expected = functional(x, w, rank)
    if rank:
        functional(x, w, rank)
        return
    from tilewright.torch import FallbackWarning, backend, watch

    with pytest.warns(FallbackWarning, match="broadcast"), watch() as calls:
        actual = torch.compile(functional, backend=backend, fullgraph=True)(x, w, rank)
    torch.testing.assert_close(actual, expected)
    assert sum(call.program.ir("execute").count(" start ") for call in calls) == 6


def check_the_timeline(rank):
    """The other rank comes late to each call, so no piece can arrive before the next is computed."""
    program, arguments = programs.product_then_sum, PROGRAMS[programs.product_then_sum](rank, 2)
    store, issue = dist.distributed_c10d._get_default_store(), PROCESS_GROUPS.issue
    for _ in range(1 + CONTEXT):  # Ranks wait for each other until they expect the message.
        program(*arguments)
    if rank:
        for run in range(1 + COLLECTIVE_RUNS):
            store.wait([f"started {(run + 1) * PIECES}"])
            program(*arguments)
        return

    def announced(*message):
        issue(*message)
        store.set(f"started {next(starts)}", "")

    starts = itertools.count(1)
    with mock.patch.object(PROCESS_GROUPS, "issue", announced):
        timeline = tw.jit(program).compile(*arguments).profile(*arguments).timeline
    ((name, started, arrived),) = timeline[Track(NETWORK, "collectives 0")]
    meanwhile = {
        task for task, start, end in timeline[Track("thread 0", TASKS)] if started < start < end < arrived
    }
    assert name.startswith("all_reduce programs.py") and len(meanwhile) >= PIECES - 1
    assert len(timeline[Track(NETWORK, WAITS)]) == PIECES


def check_every_kind_has_a_span(rank):
    arguments = PROGRAMS[programs.each_kind](rank, 2)
    waits = tw.jit(programs.each_kind).compile(*arguments).profile(*arguments).timeline[Track(NETWORK, WAITS)]
    assert sorted(name.split()[0] for name, _, _ in waits) == sorted(typing.get_args(Kind))


def check_a_stall(rank):
    """After many equal messages, one rank has a shorter array. Its peer expects no comparison."""
    group = dist.new_group(timeout=TIMEOUT)
    for _ in range(1 + CONTEXT):
        tw.all_gather(np.ones(3), group=group)
    call = tw.jit(lambda x: tw.all_gather(x, group=group)).compile(x := np.ones(3 - rank))
    dist.barrier()
    group.set_timeout(datetime.timedelta(seconds=0.2))
    with pytest.raises(RuntimeError, match=rf"worker\.py:\d+: the all_gather .*\[1, {len(x)}\] failed"):
        call(x)
    dist.barrier()


def check_a_death(rank, ranks):
    fast, arguments = tw.jit(programs.product_then_sum), PROGRAMS[programs.product_then_sum](rank, ranks)
    fast(*arguments)
    dist.barrier()
    if rank == ranks - 1:
        sys.stdout.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(RuntimeError, match=r"programs\.py:\d+: the all_reduce .* failed"):
        fast(*arguments)


def main(store):
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", f"file://{store}", TIMEOUT, ranks, rank)
    # Compiling the examples is the greatest cost, so of three ranks only one does that.
    jit = tw.jit if ranks == 2 or rank == 0 else lambda function: mock.Mock(wraps=function, compilations=1)
    with mock.patch.object(tw, "jit", jit):
        tensor_parallel_layer.main()
        expert_parallel.main()
    with cutting_small_blocks():
        if ranks == 2:
            check_other_targets(rank, ranks)
            check_torch(rank)
            check_the_timeline(rank)
            check_every_kind_has_a_span(rank)
            check_a_stall(rank)
        else:
            check_programs(rank, ranks)
            check_groups(rank)
            check_a_death(rank, ranks)
    print(f"Rank {rank} has made every check.")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
