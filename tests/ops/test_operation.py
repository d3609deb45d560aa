"""An operation's declaration in Python, held to the one in C++ and to the manual."""

import re

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from tensorflow.python.framework import op_def_registry

from keras_gdl.ops.operation import OPERATIONS, Kernel, operation
from keras_gdl.ops.spectral.propagation import propagate
from keras_gdl.runtime import library
from tests.support import ROOT

DECLARED = {declared.name: declared for declared in OPERATIONS.values()}
WITH_KERNEL = [name for name, x in DECLARED.items() if x.kernel is not Kernel.NEVER]


def declarations_in_cpp():
    sources = (path.read_text() for path in (ROOT / "custom_ops/cpu").rglob("*.cc"))
    return dict(
        re.findall(r'(?s)Declaration k\w+\(\{\s*"(\w+)"(.*?)\}\);', "".join(sources))
    )


def rows_of_the_manual():
    page = (ROOT / "docs").rglob("onnx-functions.md")
    rows = re.findall(r"(?m)^\| `([A-Z]\w+)` \|(.*)", next(page).read_text("utf-8"))
    return {name: cells.split("|") for name, cells in rows}


def test_both_languages_declare_the_same_operations():
    assert sorted(declarations_in_cpp()) == sorted(WITH_KERNEL)


@pytest.mark.parametrize("name", WITH_KERNEL)
def test_a_kernel_has_the_signature_of_its_portable_form(name):
    library.load()
    declared, op = DECLARED[name], op_def_registry.get(f"KerasGdl{name}")
    assert [x.name for x in op.input_arg] == declared.inputs
    assert [x.name for x in op.input_arg if x.number_attr] == declared.optional
    attributes = {x.name: x.type for x in op.attr if not re.match("T$|has_", x.name)}
    assert attributes == {
        **{n: "int" if t is int else "string" for n, t in declared.attributes.items()},
        **{n: "type" for n in declared.signature.parameters if n == "dtype"},
    }
    text = declarations_in_cpp()[name]
    assert len(op.output_arg) - text.count("kForGradient") == declared.results
    assert ("kAlways" in text) == (declared.kernel is Kernel.ALWAYS)
    assert ("kNever" in text) != declared.is_exported


def test_the_manual_lists_each_function_with_its_inputs_and_attributes():
    rows = rows_of_the_manual()
    assert rows.keys() == {name for name, x in DECLARED.items() if x.is_exported}
    for name, (inputs, attributes, *_) in rows.items():
        declared = DECLARED[name]
        wanted = [n + "?" * (n in declared.optional) for n in declared.inputs]
        assert re.findall(r"`(\w+\??)[^`]*`", inputs) == wanted, name
        listed = re.findall(r"`(\w+)\??` \((int|flag|float|string)", attributes)
        kinds = {"int": int, "flag": int, "float": float, "string": str}
        assert {n: kinds[kind] for n, kind in listed} == declared.attributes, name


def test_a_parameter_of_no_known_kind_is_refused():
    with pytest.raises(TypeError, match=r"`Shift` has no input or .* \['by'\]"):

        @operation("Shift")
        def shift(x: tf.Tensor, by: list) -> tf.Tensor:
            return x + by


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_a_kernel_without_gradients_of_its_own_has_the_portable_ones(wrap, monkeypatch):
    """`x` is two of the inputs, and each must count once."""
    x, ends = tf.constant([1.0, 2.0, 3.0]), np.array([[0, 1, 2], [1, 1, 0]])
    monkeypatch.setattr(propagate, "_gradients", propagate.portable_gradients)

    def gradient():
        with tf.GradientTape() as tape:
            tape.watch(x)
            sums = propagate(x, *ends, x)
        return tape.gradient(sums, x)

    assert_allclose(wrap(gradient)(), 2 * x)
