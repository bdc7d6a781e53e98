"""The long mode of both random-program checks: `python -m tests.cuda_backend.fuzz 1000 2000`."""

from tests.cuda_backend import races
from tests.cuda_backend.test_programs import check_random_program, on_gpu
from tests.programs import random_control_flow
from tests.programs.seeds import check_from_command_line


@races.watched()
def check(seed):
    check_random_program(seed)
    random_control_flow.check(seed, on_gpu)


if __name__ == "__main__":
    check_from_command_line(check)
