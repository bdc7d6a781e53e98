"""Keeps `torch.compile` out of compiled functions.

Dynamo takes over every Python frame beneath a model, which would include the compiler's own and those that
convert a call's tensors. A compiled function is instead a break in the model's graph.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any


def hidden(call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, with nothing beneath it traced."""
    _hide()
    return functools.partial(_enter if "torch" not in sys.modules else _unseen, call)


def is_tracing() -> bool:
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def _enter(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For where torch may be imported only later."""
    _hide()
    return _unseen(call, *args, **kwargs)


def _unseen(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return call(*args, **kwargs)


def _hide() -> None:
    """What `torch.compiler.disable` does, without the second that it takes to import Dynamo."""
    if "torch" in sys.modules:
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        never = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        for function in (_enter, _unseen, _hide):
            frames.set_code_exec_strategy(function.__code__, never)


for _function in (_unseen, _hide):
    vars(_function).update(
        _torchdynamo_disable=True,
        _torchdynamo_disable_msg="a tw.jit function is a break in the graph. To keep it inside, wrap it in a "
        "torch.library.custom_op",
    )
