"""The folders, and the imports between them, are those of the architecture page."""

import re
from pathlib import Path

import grimp
import pytest

PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text()


def layers_under(package):
    """The names in the first column of the package's table, from the bottom layer up."""
    table = PAGE.split(f"| Under `src/{package.replace('.', '/')}` |")[1].split("\n\n")[0]
    rows = [re.findall(r"`(\w+)(?:\.py)?`", row.split("|")[1]) for row in table.splitlines()[2:]]
    return [{f"{package}.{name}" for name in row} for row in rows]


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("tilewright", cache_dir=None)


@pytest.mark.parametrize("package", ["tilewright", "tilewright.passes"])
def test_imports_point_one_way(package, imports):
    layers = layers_under(package)
    assert set().union(*layers) == imports.find_children(package)
    for height, layer in enumerate(layers):
        for above in set().union(*layers[height + 1 :]):
            for name in layer:
                assert not imports.direct_import_exists(importer=name, imported=above, as_packages=True)


def test_no_back_end_imports_another(imports):
    back_ends = grimp.Layer("cpu", "cuda", "npu", independent=True)
    assert not imports.find_illegal_dependencies_for_layers([back_ends], containers={"tilewright"})
