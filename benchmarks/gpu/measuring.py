"""What a worker process does: first it compiles and checks its cases, and later it times them."""

import functools
import statistics
import time

import torch

import tilewright as tw
from benchmarks.cases import DYNAMIC_NAMES
from benchmarks.checking import WrongResult
from benchmarks.contenders.torch_programs import COMPILED_ONLY, EAGER_ONLY, FORMULATIONS
from benchmarks.gpu.cases import CASES
from benchmarks.isolation import Failure, attempt

OURS, PEERS = ("tw.jit", "torch.compile"), ("eager", "Inductor")
TURNS, SECONDS_PER_TURN = 5, 0.02
# An output's error against float64 may be this many times eager PyTorch's, or this small.
ERROR_FACTOR, SMALL_ERROR = 4, {"float32": 1e-6, "bfloat16": 2**-8}
_prepared = {}


def _contenders(case):
    yield "tw.jit", tw.jit(case.program)
    formulations = FORMULATIONS[case.name]
    if case.name not in DYNAMIC_NAMES:
        yield "torch.compile", torch.compile(formulations[0], backend="tilewright", dynamic=False)
    yield from (("eager", each) for each in formulations if each not in COMPILED_ONLY)
    for each in formulations:
        if each not in EAGER_ONLY:
            yield "Inductor", torch.compile(each, fullgraph=True, dynamic=False)


def _outputs(function, case, args):
    args = [arg.clone() if place in case.updated else arg for place, arg in enumerate(args)]
    result = function(*args)
    returned = () if result is None else result if isinstance(result, tuple) else (result,)
    return [*returned, *(args[place] for place in case.updated)]


def _errors(function, case, args, exact):
    pairs = zip(_outputs(function, case, args), exact, strict=True)
    return [float((got.double() - want.double()).norm() / want.double().norm()) for got, want in pairs]


def _checked(function, case, args, exact, allowed):
    errors = _errors(function, case, args, exact)
    if not all(error <= most for error, most in zip(errors, allowed, strict=True)):
        raise WrongResult(f"its errors against float64 are {errors}, and may be {allowed}")
    return max(errors)


@torch.no_grad()
def prepare(name, dtype):
    """Gives the bytes that the case must move, and each contender's error or failure."""
    case, plain = CASES[name], FORMULATIONS[name][0]
    args = [torch.from_numpy(arg).cuda() for arg in case.arguments()]
    args = [arg.to(getattr(torch, dtype)) if arg.is_floating_point() else arg for arg in args]
    exact = _outputs(plain, case, [arg.double() if arg.is_floating_point() else arg for arg in args])
    allowed = [max(ERROR_FACTOR * e, SMALL_ERROR[dtype]) for e in _errors(plain, case, args, exact)]
    outcomes, right = {}, []
    for contender, function in _contenders(case):
        outcome = attempt(_checked, function, case, args, exact, allowed)
        if not isinstance(outcome, Failure):
            right.append((contender, functools.partial(function, *args)))
        if isinstance(outcomes.get(contender, outcome), Failure) or contender not in outcomes:
            outcomes[contender] = outcome
    _prepared[name, dtype] = right
    written = sum(output.nbytes for output in _outputs(plain, case, args))
    del exact
    torch.cuda.empty_cache()
    return written + (written if name == "batch_to_space" else sum(arg.nbytes for arg in args)), outcomes


def _seconds(call, count):
    """Calls follow each other as in a user's loop, so the host's time counts only where the GPU waits."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def seconds_in_turns(calls):
    counts = [max(2, int(SECONDS_PER_TURN / min(_seconds(call, 2) for _ in range(2)))) for call in calls]
    turns = [list(map(_seconds, calls, counts)) for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


@torch.no_grad()
def measure(name, dtype):
    """Each contender's seconds, with its best formulation."""
    right, best = _prepared.pop((name, dtype)), {}
    for (contender, _), seconds in zip(right, seconds_in_turns([call for _, call in right]), strict=True):
        best[contender] = min(seconds, best.get(contender, seconds))
    del right
    torch.cuda.empty_cache()
    return best


def describe_gpu():
    """Its name, and the bytes that a large copy reads and writes in a second."""
    source, target = torch.rand(1 << 28, device="cuda"), torch.empty(1 << 28, device="cuda")
    (seconds,) = seconds_in_turns([lambda: target.copy_(source)])
    return torch.cuda.get_device_name(), 2 * source.nbytes / seconds
