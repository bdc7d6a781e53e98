"""Which carried lists and dicts may be others.

A carried container is a copy, where Python would have a second name for one. That shows only if either is
changed later, which is refused.
"""

import functools
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

from tilewright.errors import Location
from tilewright.frontend.diagnostics import compile_error, user_location
from tilewright.frontend.flow.forms import Form, Group, Path, Same, parts_of
from tilewright.frontend.flow.frames import IGNORED
from tilewright.frontend.flow.session import current_session
from tilewright.frontend.flow.snapshots import reachable


def watch_copies(forms: Mapping[str, Form], values: Mapping[str, Any], *paths: Mapping[str, Any]) -> None:
    """`values` stand for what any of the `paths` brings. Call this once the variables hold them."""
    if not (copies := dict(_containers(forms, values))):
        return
    session = current_session()
    held = set(map(id, reachable([*_users_variables(), *session.boundary.assigned_globals()])))
    for brought in paths:
        originals = dict(_containers(forms, brought))
        names = Counter(map(id, originals.values()))
        for path, original in originals.items():
            is_from_outside = type(original) is not original.__class__
            if path in copies and (is_from_outside or id(original) in held or names[id(original)] > 1):
                session.last_checks += (
                    functools.partial(_require_same, twin, _parts(twin), path[0], user_location())
                    for twin in (original, copies[path])
                )


def _containers(forms: Mapping[Any, Form], values: Mapping[Any, Any]) -> Iterator[tuple[Path, Any]]:
    for key, form in forms.items():
        if isinstance(form, Group) and (value := values.get(key, IGNORED)) is not IGNORED:
            if form.kind in (list, dict):
                yield (key,), value
            for path, part in _containers(form.parts, parts_of(value, form.kind)):
                yield (key, *path), part


def _users_variables() -> Iterator[Any]:
    """Those of every running function of the trace, without the ones that rewriting has added."""
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if type(frame.f_globals) is not dict:
            values = frame.f_locals.values()
            yield from (value for value in values if not type(value).__module__.startswith(__package__))


def _parts(container: Any) -> list[tuple[Any, Same]]:
    return [(key, Same(part)) for key, part in parts_of(container, container.__class__).items()]


def _require_same(container: Any, before: list[tuple[Any, Same]], name: str, place: Location | None) -> None:
    if _parts(container) != before:
        kind = container.__class__.__name__
        raise compile_error(
            f"which {kind} {name} holds depends on this loop or branch, and one that it may be is changed "
            f"later. Give it a copy on every path, with {kind}(...), or make a new {kind} instead",
            location=place,
        )
