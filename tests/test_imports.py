"""No module imports itself by way of others. `lint-imports` holds the order of the folders."""

import graphlib

import grimp


def find_cycle(package):
    """One cycle among a package's modules, counting late imports and those for type checking."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_there_is_no_import_cycle():
    assert find_cycle("tilldone") == []


def test_a_cycle_is_found_behind_type_checking_and_late_imports(tmp_path, monkeypatch):
    package = tmp_path / "circular"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "a.py").write_text("if TYPE_CHECKING:\n    from circular import b\n")
    (package / "b.py").write_text("def late():\n    from circular import a\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(find_cycle("circular")) == {"circular.a", "circular.b"}
