"""`torch.compile(backend="tilewright")` does what eager mode does."""

import copy
import gc
import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional as F
from torch.testing import assert_close

import tilewright as tw
from tilewright.torch import FallbackWarning, watch


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="tilewright", fullgraph=True, dynamic=dynamic, options=options)


def programs(calls):
    return len({id(call.program) for call in calls})


def test_one_program_serves_every_shape():
    def function(x, weight, count):
        rows = torch.cat([x, x[1:] * count]).reshape(-1, x.shape[-1] // 2, 2).sum(-1)
        return F.pad(rows, (0, 1)).softmax(0) / x.numel(), x @ weight, torch.arange(x.shape[0] + count)

    fast = compiled(function, dynamic=True)
    with watch() as calls:
        for rows, columns, count in ((5, 6, 7), (9, 14, 2), (3, 40, 11)):
            args = torch.randn(rows, columns), torch.randn(columns, rows + 10), count
            assert_close(fast(*args), function(*args))
    assert (len(calls), programs(calls)) == (3, 1)


def test_sizes_that_pytorch_holds_fixed_stay_fixed():
    fast, x = compiled(lambda x: x.sum(1)), torch.randn(5, 7)
    torch._dynamo.mark_dynamic(x, 0)
    with watch() as calls:
        fast(x)
    assert len(calls[0].program.sizes) == 1


def test_a_float_that_changes():
    fast, x = compiled(lambda x, factor: x * factor + 1), torch.randn(4)
    for factor in (0.5, 1.5, 2.5, 3.5):
        assert_close(fast(x, factor), x * factor + 1)


def test_inputs_are_written_in_place():
    def function(x, y):
        before = x + y
        x[1:].mul_(2)
        y.copy_(x.flip(0))
        return before, x, y[0]

    actual, expected = ((torch.arange(12.0).view(3, 4).T, torch.ones(4, 3)) for _ in "ab")
    results = compiled(function)(*actual)
    assert_close((results, actual), (function(*expected), expected))
    assert results[1] is actual[0]
    assert results[2].data_ptr() == actual[1].data_ptr()


def test_autograd_still_sees_what_a_graph_does_beside_computing():
    def ends_without_gradients(x):
        torch.set_grad_enabled(False)
        return x + 1

    x, weight = torch.ones(3), nn.Parameter(torch.ones(3))
    compiled(lambda x: x.add_(1) * 2)(x)
    assert x._version == 1
    assert not compiled(torch.no_grad()(lambda x, weight: x * weight))(x, weight).requires_grad
    with torch.enable_grad():
        compiled(ends_without_gradients)(x)
        assert not torch.is_grad_enabled()


def test_results_that_eager_mode_copies_miss_a_later_write():
    def function(x):
        results = x.flip(0), F.pad(x, [-1, 0]), x.index_select(0, torch.arange(1, 2)), x[0].sort().values
        x.add_(1)
        return results

    assert_close(compiled(function)(torch.arange(4)), function(torch.arange(4)))


def test_one_hot_checks_its_classes_in_the_program():
    fast = compiled(lambda classes: F.one_hot(classes, 3))
    assert fast(torch.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(RuntimeError, match="smaller than num_classes"):
        fast(torch.tensor([3, 0]))


def test_written_inputs_may_overlap():
    def function(x, y):
        x.add_(1)
        return x * y

    actual, expected = torch.arange(8.0), torch.arange(8.0)
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        assert_close(compiled(function)(actual[:5], actual[2:7]), function(expected[:5], expected[2:7]))
    assert_close(actual, expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda cache, place, row: cache.index_copy_(2, place, row.expand(2, 2, 1, 8)),
        lambda cache, place, row: cache[1][:1].index_put_((place * 0, place), row),
        lambda cache, place, row: (cache[0, :, 5:6].copy_(row), cache[1, 0].index_add_(0, place, row)),
    ],
)
def test_a_cache_is_updated_without_a_copy(write):
    def step(cache, place, row):
        write(cache, place, row)
        return cache[1] @ row.T

    fast, (actual, expected) = compiled(step), (torch.zeros(2, 2, 4096, 8) for _ in "ab")
    with watch() as calls:
        for place in (0, 7, 4095):
            args = torch.tensor([place]), torch.randn(1, 8)
            assert_close((fast(actual, *args), actual), (step(expected, *args), expected))
    assert programs(calls) == 1
    assert "4096, 8] = workspace" not in calls[0].program.ir("execute")


def test_results_alias_each_other_as_in_eager_mode():
    def function(x):
        y = x * 2
        return y, y[1:].T, y.clone(), x.view(-1), x.clone()

    x = torch.ones(3, 4)
    whole, view, clone, of_input, input_clone = compiled(function)(x)
    whole.add_(1)
    x.zero_()
    assert [t.unique().item() for t in (view, clone, of_input, input_clone)] == [3, 2, 0, 1]


def test_results_have_the_strides_of_eager_mode():
    def function(x, weight):
        return (
            F.conv2d(x, weight).relu(),
            x.permute(3, 0, 1, 2) + 1,
            x.mean((2, 3), keepdim=True),
            x[:, ::2].exp(),
        )

    args = torch.randn(2, 3, 5, 6).to(memory_format=torch.channels_last), torch.randn(4, 3, 2, 2)
    assert_close(compiled(function)(*args), function(*args), check_stride=True)


def test_bfloat16():
    model, x = nn.Sequential(nn.Linear(24, 16), nn.LayerNorm(16), nn.GELU()).bfloat16(), torch.randn(5, 24)
    with torch.no_grad():
        assert_close(compiled(model)(x.bfloat16()), model(x.bfloat16()), atol=0.03, rtol=0.03)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_causal_attention_streams(dtype):
    def attend(*args):
        return F.scaled_dot_product_attention(*args, is_causal=True)

    args = [torch.randn(1, 2, 2048, 16).to(dtype) for _ in "qkv"]
    with watch() as calls:
        actual = compiled(attend)(*args)
    assert_close(actual.float(), attend(*(x.float() for x in args)), atol=0.01, rtol=0.01)
    assert "2048, 2048]" not in calls[0].program.ir("execute")


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
@torch.no_grad()
def test_the_fused_layers_of_torch_nn(norm_first, activation):
    layer = nn.TransformerEncoderLayer(
        12, 2, 20, 0, activation, batch_first=True, norm_first=norm_first
    ).eval()

    def function(x, padding, future):
        return (
            layer(x),
            layer(x, future, padding),
            layer(x, src_key_padding_mask=padding),
            layer.self_attn(x, x, x, attn_mask=future, average_attn_weights=norm_first),
            layer.self_attn(x, x, x, padding, need_weights=False),
        )

    args = (
        torch.randn(3, 5, 12),
        torch.arange(5) > torch.tensor([[1], [4], [2]]),
        torch.ones(5, 5).triu(1) > 0,
    )
    assert_close(compiled(function)(*args), function(*args))


def test_resizing_to_changing_sizes():
    def function(x):
        return F.interpolate(x, scale_factor=2), F.interpolate(x, scale_factor=1.5, mode="bilinear")

    fast = compiled(function, dynamic=True)
    for x in (torch.randn(1, 1, 5, 6), torch.randn(1, 1, 7, 9)):
        assert_close(fast(x), function(x))


def test_a_lazily_negated_input():
    x = torch.randn(3, dtype=torch.complex64).conj().imag
    with pytest.warns(FallbackWarning):
        assert_close(compiled(lambda x: x + 1)(x), x + 1)


def test_an_index_out_of_range_names_the_line():
    table, fast = torch.randn(5, 3), compiled(lambda table, ids: F.embedding(ids, table))
    for place in (5, -1):
        with pytest.raises(IndexError, match=r"test_backend\.py"):
            fast(table, torch.tensor([0, place]))


def test_a_missing_operator_runs_in_pytorch_and_is_named_once():
    def function(x, total):
        y = torch.lgamma(x.exp().T) + torch.digamma(x + 5).T
        total.add_(y.sum())
        return torch.fft.fft(y * 2).real * total

    x, totals = torch.rand(4, 4), torch.ones(2)
    with pytest.warns(FallbackWarning, match=r"aten\.digamma.*aten\.lgamma") as caught, watch() as calls:
        assert_close(compiled(function)(x, totals[0]), function(x, totals[1]), atol=1e-4, rtol=1e-4)
        assert len(calls) == 3
        compiled(lambda x: torch.lgamma(x) + 1)(x)
    assert [warning.category for warning in caught].count(FallbackWarning) == 1
    assert_close(totals[0], totals[1])


def test_shapes_that_depend_on_values():
    def function(x):
        return (x[x > 0] * 2).cumsum(0)

    fast = compiled(function)
    with warnings.catch_warnings(action="ignore", category=FallbackWarning), watch() as calls:
        for x in (torch.randn(20), torch.randn(20), -torch.ones(20)):
            assert_close(fast(x), function(x))
    assert programs(calls) == 2


def network():
    return nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Tanh()).eval()


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_changed_weights_are_honoured(freeze):
    model, x = network(), torch.randn(3, 6)
    fast = compiled(model, freeze=freeze)
    for change in (
        lambda: None,
        lambda: model[0].weight.mul_(2),
        lambda: model.train()(x).sum() and model.eval(),  # It counts no version of the statistics.
        lambda: model[1].running_mean.add_(1),
        lambda: setattr(model[0].bias, "data", torch.randn(5)),
        lambda: setattr(model[0], "weight", nn.Parameter(torch.randn(5, 6))),
    ):
        change()
        assert_close(fast(x), model(x))


@torch.inference_mode()
def test_frozen_weights_are_constants_of_their_own_model():
    models, x = [network(), network()], torch.randn(3, 6)
    fast = [compiled(model, freeze=True) for model in models]
    with watch() as calls:
        for k in (0, 1, 0, 1):
            assert_close(fast[k](x), models[k](x))
    assert programs(calls) == 2
    assert all(len(call.arguments) == 1 for call in calls)


@torch.no_grad()
def test_frozen_programs_share_their_packed_weights():
    model, sizes = nn.Conv2d(256, 256, 3).to(memory_format=torch.channels_last), []
    fast = compiled(model, dynamic=False, freeze=True)
    tracemalloc.start()
    for batch in (1, 2):
        x = torch.randn(batch, 256, 8, 8)
        assert_close(fast(x), model(x), atol=1e-4, rtol=1e-4)
        arrays = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
        )
        sizes.append(sum(trace.size for trace in arrays.traces))
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < model.weight.nbytes <= sizes[0]


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_compiled_code_keeps_no_weights_alive(freeze):
    def run(model, x):
        return model(x)

    model, fast = network(), compiled(run, freeze=freeze)
    fast(model, torch.randn(3, 6))
    memory = StorageWeakRef(model[0].weight.untyped_storage())
    del model
    gc.collect()
    gc.collect()
    assert memory.expired()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"frozen": True}}, "no option 'frozen'. It has freeze, target"),
        ({"options": {"freeze": "yes"}}, "freeze must be True or False"),
        ({"options": {"target": "tpu"}}, "the target 'tpu' is not supported"),
        ({"mode": "max-autotune"}, "no mode 'max-autotune'"),
    ],
)
def test_bad_options(settings, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="tilewright", **settings)(torch.ones(2))


def test_options_reach_the_compiler():
    sources = []
    for tile in (2, 4):
        with watch() as calls:
            compiled(lambda x: x.exp(), tile=tile)(torch.ones(64))
        assert isinstance(calls[0].program, tw.Program)
        sources.append(calls[0].program.ir("tile"))
    assert "< 32" in sources[0] and "< 16" in sources[1]


def test_gradients_and_statistics_of_a_convolutional_network():
    layers = nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.AvgPool2d(2, 1)
    model = nn.Sequential(*layers)
    twin, x = copy.deepcopy(model), torch.randn(3, 2, 11, 12)
    for run in (model, compiled(twin)):
        run(x).square().sum().backward()
    assert_close(twin.state_dict(), model.state_dict())
    assert_close(*([p.grad for p in m.parameters()] for m in (twin, model)), atol=1e-4, rtol=1e-4)


def test_dropout_follows_the_order_in_memory():
    def function(x):
        return F.dropout(x.permute(2, 0, 1) * 2, 0.3)

    x, results = torch.randn(3, 4, 5), []
    with pytest.warns(FallbackWarning, match=r"parts: aten\.bernoulli\.p$"):
        for run in (function, compiled(function, dynamic=True)):
            torch.manual_seed(1)
            results.append(run(x))
    assert_close(*results, check_stride=True)


def test_dropout_draws_what_eager_mode_does():
    model, x = (
        nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.3), nn.Linear(8, 8), nn.Dropout()),
        torch.randn(9, 8),
    )
    results = []
    with pytest.warns(FallbackWarning, match="bernoulli"), watch() as calls:
        for run in (model, compiled(model)):
            torch.manual_seed(1)
            results.append((y := run(x), torch.autograd.grad(y.sum(), model[0].weight)))
    assert_close(*results)
    assert len(calls) == 2
