import random

import pytest

import tilewright as tw
from tests.onnx_backend import node_cases

LEAST_RIGHT = 1800
SHARES = 4
SAMPLE = 160


def verdicts(names, **options):
    right = 0
    for name in names:
        try:
            node_cases.check(node_cases.all_cases()[name], **options)
            right += 1
        except tw.onnx.UnsupportedModel:
            pass
        except Exception as error:
            raise AssertionError(f"{name} is wrong") from error
    return right


def sample(seed, count):
    return random.Random(seed).sample(sorted(node_cases.all_cases()), count)


@pytest.mark.parametrize("share", range(SHARES))
def test_each_case_is_right_or_refused(share):
    names = sample(0, SAMPLE)[share::SHARES]
    assert verdicts(names) > 0.6 * len(names)


@pytest.mark.parametrize("options", [{"freeze": True}, {"dynamic": True}], ids=["constant", "symbolic"])
def test_cases_stay_right_with_other_kinds_of_inputs(options):
    assert verdicts(sample(1, 40), **options) > 24


def test_most_cases_are_accepted():
    assert sum(tw.onnx.is_compatible(case.model) for case in node_cases.all_cases().values()) >= LEAST_RIGHT
