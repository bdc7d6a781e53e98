"""Loading a saved program against compiling it, each in a fresh process with an empty cache folder.

python -m benchmarks.loading
"""

import functools
import tempfile
import time
from pathlib import Path

import numpy as np

import tilewright as tw
import tilewright.jitted
import tilewright.saving.files
from benchmarks import programs
from benchmarks.isolation import Worker
from benchmarks.timing import seconds_in_turns

LAYERS, WIDTH = 30, 256


def transformer(layers, x):
    for projections, gate, up, down in layers:
        query, key, value = ((x @ w.T).reshape(len(x), 4, -1).swapaxes(0, 1) for w in projections)
        x = x + programs.causal_attention(query, key, value).swapaxes(0, 1).reshape(x.shape)
        x = programs.layer_norm(x + programs.gated_mlp(x, gate, up, down), 1, 0)
    return x


def cases(name):
    rng = np.random.default_rng(0)
    x, hidden = programs.normal(rng, (64, WIDTH))[0], [(4 * WIDTH, WIDTH)] * 2 + [(WIDTH, 4 * WIDTH)]
    if name != "transformer":
        return getattr(programs, name), (x, *programs.weights(rng, *hidden)) if name == "gated_mlp" else (x,)

    def constants(*shapes):
        return list(map(tw.constant, programs.weights(rng, *shapes)))

    layers = [(constants(*[(WIDTH, WIDTH)] * 3), *constants(*hidden)) for _ in range(LAYERS)]
    return functools.partial(transformer, layers), (x,)


def cpu_seconds(action):
    start = time.process_time()
    return action(), time.process_time() - start


def compile_and_save(name, path):
    function, args = cases(name)
    program, seconds = cpu_seconds(lambda: tw.jit(function).compile(*args))
    program.save(path)
    original, loaded = seconds_in_turns((program, tw.load(path)), args, 1.0)
    return seconds, loaded / original


def load_twice(path):
    return [cpu_seconds(lambda: tw.load(path))[1] for _ in range(2)]


def in_a_fresh_process(function, *args):
    with tempfile.TemporaryDirectory() as cache, Worker({"TILEWRIGHT_CACHE_DIR": cache}) as worker:
        return worker.run(function, *args)


if __name__ == "__main__":
    print("CPU time. Compiling and the first load include starting the runtime, but not the imports.")
    print("| Program | File | Compiling | First load | Later load | Time of a call, loaded / original |")
    for name in ("softmax", "gated_mlp", "transformer"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "program.tw")
            compiling, ratio = in_a_fresh_process(compile_and_save, name, path)
            times = " | ".join(
                f"{x * 1e3:,.0f} ms" for x in (compiling, *in_a_fresh_process(load_twice, path))
            )
            print(f"| {name} | {path.stat().st_size / 1e6:.2f} MB | {times} | {ratio:.2f} |")
