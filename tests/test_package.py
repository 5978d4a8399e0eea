"""The package's structure. Function-level and type-checking imports count as imports."""

import ast
import importlib
import inspect
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PATHS = {
    ".".join(path.relative_to(CHECKOUT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((CHECKOUT / "kshw").rglob("*.py"))
}
LAYERS = [
    *("algebra", "graph", "tensor", "spec", "model", "boards", "compiler", "data", "golden"),
    *(
        "hdl",
        "sequence",
        "sim",
        "flow",
        "evaluation",
        "learn",
        "comparison",
        "importers",
        "report",
        "cli",
    ),
]


@cache
def list_nodes(module):
    return list(ast.walk(ast.parse(PATHS[module].read_text("utf-8"))))


@cache
def list_imports(module):
    """The modules that `module` names in import statements."""
    names = set()
    for node in list_nodes(module):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            names |= {member if member in PATHS else node.module for member in members}
    return names


def list_parent_packages(module):
    return {module[:index] for index, character in enumerate(module) if character == "."}


def list_modules(package):
    return [module for module in PATHS if package in {module, *list_parent_packages(module)}]


def list_dependencies(module):
    """Importing a module also runs its packages, except those that are already being imported."""
    imports = list_imports(module)
    packages = set().union(*map(list_parent_packages, imports))
    return imports | packages - {module, *list_parent_packages(module)}


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_imports_no_higher_layer(layer):
    higher_layers = {f"kshw.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]}
    modules = list_modules(f"kshw.{layer}")
    assert modules
    assert [module for module in modules if list_dependencies(module) & higher_layers] == []


def test_every_package_is_in_a_layer():
    packages = {path.parent.name for path in (CHECKOUT / "kshw").glob("*/__init__.py")}
    assert packages - set(LAYERS) == set()


def test_modules_have_no_import_cycle():
    graph = {module: list_dependencies(module) & set(PATHS) for module in PATHS}
    assert sorted(TopologicalSorter(graph).static_order()) == sorted(PATHS)


def test_init_files_define_no_class_or_function():
    definitions = [
        (module, node.lineno)
        for module, path in PATHS.items()
        if path.name == "__init__.py"
        for node in list_nodes(module)
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    ]
    assert definitions == []


def test_no_module_edits_a_package_path():
    assert [name for name, path in PATHS.items() if "__path__" in path.read_text("utf-8")] == []


@pytest.mark.parametrize("package", ["kshw.golden", "kshw.compiler"])
def test_package_never_imports_amaranth(package):
    imported = set()
    pending = set(list_modules(package))
    while pending:
        imported |= pending
        pending = set().union(*map(list_dependencies, pending & set(PATHS))) - imported
    assert "numpy" in imported
    assert "amaranth" not in imported


def test_only_the_primitives_package_instantiates_vendor_cells():
    modules = {
        module
        for module in list_modules("kshw.hdl")
        for node in list_nodes(module)
        if isinstance(node, ast.Name) and node.id == "Instance"
    }
    assert {module.rpartition(".")[0] for module in modules} == {"kshw.hdl.primitives"}


@pytest.mark.parametrize(
    "module",
    [
        module
        for module, path in PATHS.items()
        if "TYPE_CHECKING" in path.read_text("utf-8") and path.parent.name != "cli"
    ],
)
def test_signatures_resolve_without_type_checking_imports(module):
    members = vars(importlib.import_module(module)).values()
    defined = [member for member in members if callable(member) and member.__module__ == module]
    assert [inspect.signature(member) for member in defined]
