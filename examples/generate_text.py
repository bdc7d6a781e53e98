"""Generates text with a small language model, whose forward pass Tilewright compiles.

    python examples/generate_text.py "Why is the sky blue?"

It needs `transformers`, and downloads 270 MB of weights the first time.
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, TextStreamer

from tilewright.torch import watch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def generate(model, prompt, tokens, streamer=None, **settings):
    """The prompt with its greedy continuation, and the number of programs that it took."""
    model.forward = torch.compile(model.forward, backend="tilewright", options={"freeze": True})
    try:
        with watch() as calls:
            ids = model.generate(
                prompt, max_new_tokens=tokens, do_sample=False, streamer=streamer, **settings
            )
    finally:
        del model.forward
    return ids, len({call.program for call in calls})


def main(question="Why is the sky blue?", tokens=48):
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")["input_ids"]

    print("The first three tokens wait for the compiler.", flush=True)
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    ids, programs = generate(model, prompt, tokens, streamer)
    same = torch.equal(ids, model.generate(prompt, max_new_tokens=tokens, do_sample=False))
    print(f"\n{ids.shape[1] - prompt.shape[1]} tokens from {programs} programs. Same as eager mode: {same}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
