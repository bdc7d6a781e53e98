"""From a call to its page."""

import importlib.util
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tilewright.callables import as_call
from tilewright.program import Program


def explain(
    fn: Callable[..., Any],
    /,
    *args: Any,
    path: str | os.PathLike[str] = "report.html",
    kwargs: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Path:
    """Writes a page on what the compiler made of `fn(*args)`, and where its time goes. Gives its path.

    The page is one file, and needs no network. The arguments are left as they are.

    Args:
        fn: A plain or jitted function, a prepared ONNX model, or a `tw.Program`. A program without
            its arguments isn't run, and its times are the cost model's estimates.
        path: The file to write.
        kwargs: Keyword arguments for `fn`, whatever their names.
        keywords: They go to `fn` too. Options of `tw.jit` that it can't take, such as `target`, go there.
    """
    if not all(map(importlib.util.find_spec, ("igraph", "jinja2"))):
        raise ImportError(
            "tw.explain needs the extra `explain`. Install it with: pip install 'tilewright[explain]'"
        )
    from tilewright.explanation.account import Account
    from tilewright.explanation.rendering import page

    if not (path := Path(path)).parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}")
    function, args, keywords = as_call(fn, args, dict(**keywords, **(kwargs or {})))
    program = function if isinstance(function, Program) else function.compile(*args, **keywords)
    account = Account(program)
    if program.compiled.runs_here and (args or keywords or program.fits()):
        account.run(args, keywords)
    path.write_bytes(page(account).encode(errors="backslashreplace"))
    return path
