"""Rules about the source as a whole."""

import ast
import doctest
import importlib
import importlib.util
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["errors", "ops", "scene", "transforms", "features", "sim", "adapters"]
SOURCES = sorted([*ROOT.glob("jaxfeat/**/*.py"), *ROOT.glob("adapters/**/*.py")])


def module_name(path):
    name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    return name if name.startswith("jaxfeat") else f"jaxfeat.{name}"


def imports(path):
    package = module_name(path.with_name("__init__.py"))
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def layer(name):
    parts = name.split(".")
    inside = parts[0] == "jaxfeat" and len(parts) > 1 and parts[1] in LAYERS
    return LAYERS.index(parts[1]) if inside else -1


def python(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_imports_point_one_way():
    for path in set(SOURCES) - {ROOT / "jaxfeat/__init__.py"}:
        assert all(layer(name) <= layer(module_name(path)) for name in imports(path)), path


def test_every_subpackage_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {module_name(path.with_name("__init__.py")) for path in SOURCES}


def test_public_names_are_documented():
    modules = (module_name(path) for path in SOURCES if path.name == "__init__.py")
    homes = [importlib.import_module(name) for name in modules]
    named = [(home, name) for home in homes for name in getattr(home, "__all__", ())]
    assert not [name for home, name in named if not getattr(home, name).__doc__]


def test_help_does_not_wait_for_jax():
    assert python("import sys, jaxfeat.adapters.cli; print('jax' in sys.modules)") == "False\n"


def test_reading_starts_no_jax_backend(tmp_path):
    from jaxfeat.adapters import town
    from tests.support import waymo

    record = waymo.encode(waymo.scenario(town.scene(agents=2, blocks=1)))
    (tmp_path / "shard").write_bytes(waymo.framed(record))
    program = """
import sys, jax, jaxfeat as jf
jax.config.update("jax_platforms", "one that does not exist")
scenes = [jf.crop(scene, jf.Capacity(agents=1)) for scene in jf.adapters.read(sys.argv[1])]
print(jf.stack(scenes).agents.exists.sum())
"""
    assert python(program, tmp_path) == "1\n"


@pytest.mark.parametrize(
    "path", [path for path in SOURCES if ">>>" in path.read_text()], ids=module_name
)
def test_docstring_examples(path):
    result = doctest.testmod(
        importlib.import_module(module_name(path)), optionflags=doctest.ELLIPSIS
    )
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_pages(page):
    """Links lead somewhere, and examples with prompts run."""
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    examples = doctest.DocTestParser().get_doctest(
        page.read_text().replace("```", ""), {}, page.name, str(page), 0
    )
    assert not doctest.DocTestRunner().run(examples).failed
