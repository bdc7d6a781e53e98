"""Which carried arrays may be the memory of others.

A carried array is a copy, where NumPy would have a second name for an array or a view of it. That shows only
if one is written in place and the other is read afterwards, which `Storage` refuses for its `aliases`.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from tilewright.frontend.flow.forms import Form, Path, leaves
from tilewright.frontend.trace import Storage, is_visible
from tilewright.frontend.tracer import may_be_array

# A carried array, and an outer storage or another carried array.
Sharing: TypeAlias = set[tuple[Path, Storage | Path]]


def _storages(forms: Mapping[str, Form], values: Mapping[str, Any]) -> dict[Path, Storage]:
    return {path: value.storage for path, _, value in leaves(forms, values) if may_be_array(value)}


def sharing_of(forms: Mapping[str, Form], values: Mapping[str, Any]) -> Sharing:
    """What the values that one path brings may share. Ask from outside the body."""
    storages, pairs = _storages(forms, values), Sharing()
    for path, storage in storages.items():
        same = {storage, *storage.aliases}
        pairs.update((path, other) for other in same if is_visible(other.scope))
        pairs.update((path, other) for other in storages if other != path and storages[other] in same)
    return pairs


def share(forms: Mapping[str, Form], values: Mapping[str, Any], pairs: Sharing) -> None:
    """Passes what the paths may share on to the `values` that stand for them all."""
    storages = _storages(forms, values)
    for path, other in pairs:
        first, second = storages.get(path), other if isinstance(other, Storage) else storages.get(other)
        if first and second:
            first.may_be(second)
