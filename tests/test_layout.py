"""The tests mirror the package. import-linter holds the package's own layout."""

import graphlib

import grimp

from tests.support import ROOT


def folders_of(root, pattern):
    return {path.parent.relative_to(root).as_posix() for path in root.rglob(pattern)}


def test_each_folder_of_tests_is_named_after_what_it_tests():
    package = folders_of(ROOT / "keras_gdl", "*.py")
    tests = folders_of(ROOT / "tests", "test_*.py")
    assert tests - package == {"custom_ops", "examples"}
    assert {name.split("/")[0] for name in package} <= {
        name.split("/")[0] for name in tests
    }


def imports():
    graph = grimp.build_graph("keras_gdl", cache_dir=None)
    return {x: graph.find_modules_directly_imported_by(x) for x in graph.modules}


def test_no_imports_form_a_circle():
    assert len(list(graphlib.TopologicalSorter(imports()).static_order())) > 100


def test_the_exporter_imports_no_operation_but_the_convolution():
    subjects = {
        name.split(".")[2]
        for module, names in imports().items()
        for name in names
        if module.startswith("keras_gdl.export") and name.count(".") > 2
    }
    assert subjects == {"spline"}
