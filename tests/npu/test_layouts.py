"""Compiled layout operations, and BatchToSpace against the vendor's schedule."""

import numpy as np
import pytest
from npu.assembler import assemble
from npu.chips import REAL, SMALL, on
from programs.comparing import assert_equals_numpy

import tilewright as tw
from benchmarks import npu_batch_to_space as benchmark

CROPS = [(1, 2), (3, 0)]


def numbered(shape, dtype=np.float32):
    return (np.arange(np.prod(shape)) % 2039).reshape(shape).astype(dtype)


def check(function, *arguments, chip, **options):
    program = assert_equals_numpy(function, lambda: arguments, 0, target=chip, **options)
    assemble(program.source(), chip)
    return program


@pytest.mark.parametrize("axis", range(4), ids="NHWC")
def test_any_axis_may_be_the_tiled_one(axis):
    x, chip = numbered((12, 5, 6, 96)), REAL[axis % 2]
    shape = tw.batch_to_space(x, 2, CROPS).shape
    tile = (*shape[:axis], (2, 3, 4, 32)[axis], *shape[axis + 1 :])
    program = check(lambda x: tw.batch_to_space(x, 2, CROPS), x, chip=chip, tile=tile)
    assert f"for each tile t < {-(-shape[axis] // tile[axis])}:" in program.ir("tile")


@pytest.mark.parametrize(
    ("shape", "block", "dtype"),
    [
        ((6, 40), 3, np.float16),
        ((12, 4, 5, 3), (2, 3), np.int8),
        ((8, 2, 3, 3, 5), 2, np.int64),
        ((4, 9, 40), 2, bool),
    ],
)
def test_any_dtype_and_number_of_spatial_axes(shape, block, dtype):
    margins = [(1, 0), (0, 2), (1, 1)][: max(len(shape) - 2, 1)]

    def there_and_back(x):
        image = tw.batch_to_space(x, block, margins)
        return image, tw.space_to_batch(image, block, margins)

    check(there_and_back, numbered(shape, dtype), chip=SMALL[len(shape) % 2])


@on(SMALL)
def test_crops_may_arrive_at_run_time(chip):
    x, fast = numbered((8, 5, 9, 24)), tw.jit(lambda x, crops: tw.batch_to_space(x, 2, crops), target=chip)
    for crops in np.array([CROPS, [(0, 0), (0, 0)], [(4, 5), (1, 2)]], np.int32):
        np.testing.assert_array_equal(fast(x, crops), tw.batch_to_space(x, 2, crops), strict=True)
    assert fast.compilations == 1
    assemble(fast.compile(x, crops).source(), chip)


@on(SMALL)
def test_transposes_pads_and_slices_never_need_the_scalar_pipe(chip):
    def rearranged(x):
        pads = np.pad(x, ((0, 0), (2, 1), (3, 0))), np.pad(x, ((1, 1), (2, 3), (0, 0)), "edge")
        return x.transpose(2, 0, 1).copy(), x[::-1, 1::3, 5:].copy(), x[..., ::2].copy(), *pads

    assert "tsetval" not in check(rearranged, numbered((3, 20, 50)), chip=chip).source()


def test_the_vendors_schedule_is_the_published_one():
    assert benchmark.vendor_rows((2, 56, 56, 128), 2) == 2
    x, crops = numbered((8, 9, 20, 128), np.float16), ((1, 0), (1, 1))
    vendor = benchmark.vendor(benchmark.compiled(x, crops), crops)
    np.testing.assert_array_equal(vendor.run(x), tw.batch_to_space(x, 2, crops))


def overlap(profile):
    """The share of one core's storing during which it also loads."""
    loads, stores = (profile.timeline["vector 0", pipe] for pipe in ("MTE2", "MTE3"))
    both = sum(max(0, min(b, d) - max(a, c)) for _, a, b in loads for _, c, d in stores)
    return both / sum(end - start for _, start, end in stores)


@pytest.mark.parametrize("crops", benchmark.CROPS)
def test_batch_to_space_overlaps_its_copies_and_beats_the_vendors_schedule(crops):
    x = np.empty(benchmark.SHAPE, np.float16)
    ours = benchmark.compiled(x, crops)
    vendor = benchmark.vendor(ours, crops)
    assert overlap(vendor.profile(x)) == 0 and overlap(ours.profile(x)) > 0.3
    assert vendor.seconds_from_l2(x) >= 1.3 * ours.seconds_from_l2(x)
