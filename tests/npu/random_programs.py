"""The random programs of `tests.programs`, on the NPU.

`python -m tests.npu.random_programs FIRST STOP` checks many more seeds than the tests do.
"""

import functools

import tilewright as tw
from tests.npu.chips import REAL, SMALL
from tests.programs import random_control_flow, random_programs
from tests.programs.seeds import check_from_command_line

# The count is coprime to the periods of the programs' other options.
CHIPS = [*REAL, *SMALL, SMALL[0]]
DTYPES = [dtype for dtype in random_programs.DTYPES if dtype != "float64"]


def check_arrays(seed):
    """Returns whether the program was compiled: comparing an int32 with a float32 promotes both."""
    try:
        random_programs.check(seed, CHIPS, dtypes=DTYPES, most_elements=6000)
    except tw.CompileError as error:
        if "promotes an array to float64" not in str(error):
            raise
        return False
    return True


def check_control_flow(seed):
    return random_control_flow.check(seed, functools.partial(tw.jit, target=CHIPS[seed % len(CHIPS)]))


def check(seed):
    (check_control_flow if seed % 4 == 0 else check_arrays)(seed)


if __name__ == "__main__":
    check_from_command_line(check)
