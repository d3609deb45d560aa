"""Runs custom_ops/tests/cpu_test.cc under sanitizers, and as users compile it."""

import pytest

from keras_gdl.native import toolchain
from tests.custom_ops import programs


@pytest.mark.parametrize("sanitized", [True, False])
def test_the_kernels_match_the_reference(sanitized, tmp_path):
    program = programs.on_kernels(tmp_path, ["tests/cpu_test.cc"], sanitized)
    passed, _, total, *_ = toolchain.run([program]).split()
    assert passed == total
