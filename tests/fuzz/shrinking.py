"""Makes a failing script smaller for as long as it fails in the same way."""

import ast
import re


def _edited(script, number, edit):
    """The script with its node of that number replaced by `edit(node)`."""
    tree = ast.parse(script)
    chosen = list(ast.walk(tree))[number]

    class Editor(ast.NodeTransformer):
        def visit(self, node):
            return edit(node) if node is chosen else self.generic_visit(node)

    return ast.unparse(Editor().visit(tree))


def _without_unused_inputs(script):
    body = script[script.index("def arguments") :]
    for name in re.findall(r"^ *([ac]\d+) = ", script, re.MULTILINE):
        if len(re.findall(rf"\b{name}\b", body)) == (3 if name[0] == "a" else 0):
            script = re.sub(rf"(?m)^ *{name} = .*\n|\b{name}\b(, )?", "", script)
    return script


def _coarse(script):
    """With an earlier end, fewer calls and options, and simpler arrays."""
    for found in re.finditer(r"^    ([rv]\d+) = .*\n", script, re.MULTILINE):
        yield f"{script[: found.end()]}    return ({found[1]},)\n{script[script.index('CALLS') :]}"
    calls = re.search(r"CALLS = (.*)", script)[1]
    for call in ast.literal_eval(calls):
        yield script.replace(calls, f"[{call}]")
    for option in re.findall(r"'\w+': [^,}]+(?:, )?", script):
        yield script.replace(option, "")
    for word in re.findall(r", '(?:transposed|stepped|reversed|pitched|broadcast|dense)'", script):
        yield script.replace(word, "")
    for size in sorted({int(n) for n in re.findall(r"(?<![\w.])\d+(?=[],)])", script)}, reverse=True):
        for smaller in (2, size // 2) * (size > 3):
            yield re.sub(rf"(?<![\w.]){size}(?=[],)])", str(smaller), script)


def _fine(script):
    """With a statement gone, a block unwrapped, or an expression replaced by a part of it."""
    nodes = list(ast.walk(tree := ast.parse(script)))
    program = next(node for node in tree.body if getattr(node, "name", "") == "program")
    inside = {id(node) for statement in program.body for node in ast.walk(statement)}
    for number, node in reversed([*enumerate(nodes)]):
        if id(node) in inside and isinstance(node, ast.stmt):
            yield _edited(script, number, lambda _: None)
            if hasattr(node, "body"):
                yield _edited(script, number, lambda block: block.body)
    for number, node in enumerate(nodes):
        if id(node) in inside and isinstance(node, ast.expr):
            for place, part in enumerate(ast.walk(node)):
                is_value = isinstance(part, ast.BinOp | ast.Call) or re.match(
                    r"[a-z]\d*$", getattr(part, "id", "")
                )
                if place and is_value:
                    yield _edited(script, number, lambda whole, place=place: list(ast.walk(whole))[place])


def _is_python(script):
    try:
        compile(script, "<script>", "exec")
    except SyntaxError:
        return False
    return True


def shrunk(script, still_fails, most_trials=300):
    script, tried = ast.unparse(ast.parse(script)), set()
    while True:
        before = script
        for candidates in (_coarse, _fine):
            progress = True
            while progress:
                progress = False
                for candidate in map(_without_unused_inputs, candidates(script)):
                    if candidate in tried or candidate == script or len(candidate) > len(script):
                        continue
                    if len(tried) < most_trials and _is_python(candidate):
                        tried.add(candidate)
                        if progress := still_fails(candidate):
                            script = candidate
                            break
        if script == before:
            return script + "\n"
