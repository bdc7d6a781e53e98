"""The models, and the files that every contender starts from. PyTorch is imported only on use."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class ModelCase:
    """A batch of images has four dimensions, and one of tokens two. A `padded` one comes with its mask."""

    name: str
    repository: str
    shape: tuple[int, ...]
    padded: bool = False

    @property
    def label(self) -> str:
        return f"{self.repository.split('/')[1]} {'x'.join(map(str, self.shape))}"

    @property
    def onnx_file(self) -> Path:
        return platformdirs.user_cache_path("tilewright-benchmarks") / self.name / "model.onnx"

    @property
    def expected_file(self) -> Path:
        """What eager PyTorch gives. It is written last, so it shows that the export is whole."""
        return self.onnx_file.with_name("expected.npy")

    def inputs(self) -> dict[str, np.ndarray]:
        random = np.random.default_rng(0)
        if len(self.shape) == 4:
            return {"pixel_values": random.standard_normal(self.shape, np.float32)}
        inputs = {"input_ids": random.integers(1000, 30000, self.shape)}
        if self.padded:
            batch, length = self.shape
            lengths = random.integers(3 * length // 4, length, (batch, 1))
            inputs["attention_mask"] = (np.arange(length) < lengths).astype(np.int64)
        return inputs

    def torch_model(self):
        """A module that takes the inputs in order, and gives the logits or the last hidden state."""
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        classifies = len(self.shape) == 4
        kind = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
        body, names = kind.from_pretrained(self.repository, dtype=torch.float32), list(self.inputs())
        body.config.use_cache = False

        class FirstOutput(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.body = body

            def forward(self, *inputs):
                return self.body(**dict(zip(names, inputs, strict=True)))[0]

        return FirstOutput().eval().requires_grad_(False)

    def export(self) -> None:
        import torch

        model, inputs = self.torch_model(), self.inputs()
        tensors = tuple(map(torch.from_numpy, inputs.values()))
        self.onnx_file.parent.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(model, tensors, self.onnx_file, input_names=list(inputs), verbose=False)
        np.save(self.expected_file, model(*tensors).numpy())


MODEL_CASES = {
    case.name: case
    for case in (
        ModelCase("minilm", MINILM, (1, 32), padded=True),
        ModelCase("minilm-batch", MINILM, (16, 128), padded=True),
        ModelCase("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct", (1, 1)),
        ModelCase("resnet", "microsoft/resnet-50", (1, 3, 224, 224)),
    )
}
