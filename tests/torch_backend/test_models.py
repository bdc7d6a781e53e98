"""Real architectures, small and with random weights."""

import copy

import pytest
import torch
import transformers as hf
from torch.testing import assert_close

from examples.generate_text import generate
from examples.npu_layer import profile_layer
from tilewright.torch import watch

SIZES = {"vocab_size": 97, "hidden_size": 24, "num_attention_heads": 6, "intermediate_size": 40}


def llama(layers=2):
    config = hf.LlamaConfig(**SIZES, num_hidden_layers=layers, num_key_value_heads=2, initializer_range=0.3)
    return hf.LlamaForCausalLM(config).eval()


def compiled(model, **options):
    return torch.compile(model, backend="tilewright", fullgraph=True, options=options)


@torch.no_grad()
def test_bert_at_changing_sizes():
    model = hf.BertModel(hf.BertConfig(**SIZES, num_hidden_layers=1)).eval()
    fast = compiled(model, freeze=True)
    with watch() as calls:
        for batch, length in ((2, 7), (3, 12), (5, 9), (4, 31)):
            mask = torch.arange(length) < torch.randint(1, length, (batch, 1))
            ids = torch.randint(97, (batch, length))
            assert_close(fast(ids, mask.long()).to_tuple(), model(ids, mask.long()).to_tuple())
    assert len({id(call.program) for call in calls}) == 2


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_resnet(freeze):
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=10)
    model, image = hf.ResNetForImageClassification(config), torch.randn(2, 3, 33, 33)
    model(image)  # This moves the running statistics.
    assert_close(compiled(model.eval(), freeze=freeze)(image).logits, model(image).logits)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_greedy_generation(cache):
    model, prompt = llama(1), torch.randint(97, (1, 5))
    settings = {"min_new_tokens": 12, "cache_implementation": cache}
    expected = model.generate(prompt, max_new_tokens=12, do_sample=False, **settings)
    ids, programs = generate(model, prompt, 12, **settings)
    assert ids.tolist() == expected.tolist()
    assert programs == {"dynamic": 3, "static": 2}[cache]


def test_training_follows_eager_mode():
    model, batches, losses = llama(1).train(), torch.randint(97, (2, 3, 10)), []
    for run in (copy.deepcopy(model), compiled(model)):
        optimiser = torch.optim.AdamW(run.parameters(), lr=0.01)
        losses.append([])
        for ids in [*batches] * 6:
            loss = run(ids, labels=ids, use_cache=False).loss
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
            losses[-1].append(loss.item())
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
    assert losses[1][-1] < losses[1][0] / 2


def test_a_layer_on_the_simulated_npu():
    profile, error = profile_layer(tokens=24, width=32, heads=2)
    assert error < 0.01
    assert profile.simulated and profile.use["cube M"] > 0
