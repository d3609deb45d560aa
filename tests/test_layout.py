"""The tests mirror the package. import-linter holds the package's own layout."""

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
