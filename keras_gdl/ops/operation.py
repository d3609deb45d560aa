"""Declares an operation: one function gives its kernel's call, gradient and ONNX node.

The function's body is the portable form, which defines the result. Its annotations are
the signature, which `tests/ops/test_operation.py` holds to those in C++ and the manual:

- `tf.Tensor` and `Size` are inputs, and `tf.Tensor | None` is an optional one.
- `int`, `float` and `str` are attributes.
- `dtype: tf.DType` is the type of the result, where no input decides that.
"""

import enum
import functools
import inspect
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any, Generic, TypeAlias

import tensorflow as tf

from keras_gdl.internals.tensorflow import unwatched_inputs
from keras_gdl.ops import placement, tracing
from keras_gdl.ops.tensors import Size
from keras_gdl.ops.tracing import Arguments
from keras_gdl.runtime import library, paths

# Takes the op and its results' gradients. For each input that has a gradient, by name,
# it gives a function, which runs only if a tape asks for that one.
Gradients: TypeAlias = Callable[..., Mapping[str, Callable[[], tf.Tensor]]]

# By their portable forms.
OPERATIONS: dict[Callable[..., Any], "Operation[...]"] = {}


class Kernel(enum.Enum):
    """When the CPU kernel runs in place of the portable form."""

    WITHOUT_GPU = "Stock ops keep a GPU's data there."
    IN_TENSORFLOW = "Stock ops would wait for a GPU many times. onnxruntime keeps them."
    ALWAYS = "In stock ops a search takes quadratic time, even on a GPU."
    NEVER = "There is none."


class Operation(Generic[Arguments]):
    """See `operation`."""

    def __init__(
        self,
        portable: Callable[Arguments, Any],
        name: str,
        kernel: Kernel,
        is_exported: bool,
        hints: Collection[str],
        only_for: Mapping[str, int],
    ) -> None:
        self.portable, self.name, self.kernel = portable, name, kernel
        self.is_exported, self.only_for = is_exported, only_for
        self.signature = inspect.signature(portable)
        types = typing.get_type_hints(portable)
        self.results = len(typing.get_args(types.pop("return"))) or 1
        self.optional = [n for n, t in types.items() if t == tf.Tensor | None]
        self.inputs = [
            n for n, t in types.items() if t in (tf.Tensor, Size) or n in self.optional
        ]
        self.attributes = {n: t for n, t in types.items() if t in (int, float, str)}
        rest = types.keys() - {*self.inputs, *self.attributes, *hints, "dtype"}
        if rest:
            raise TypeError(f"`{name}` has no input or attribute like {sorted(rest)}.")
        self._stock = tracing.replaceable(portable) if is_exported else portable
        self._gradients: Gradients = self.portable_gradients
        tf.RegisterGradient(f"KerasGdl{name}")(self._differentiate)
        OPERATIONS[portable] = self

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        return placement.computed_once(self._run, *args, **kwargs)

    def _run(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        if not self._runs_kernel():
            return self._stock(*args, **kwargs)
        given = {n: placement.origin(x) for n, x in self.named(*args, **kwargs).items()}
        passed = {n: given[n] for n in (*self.inputs, "dtype") if n in given}
        # The op takes an optional input as a list, and a double as text.
        passed |= {n: [] if given[n] is None else [given[n]] for n in self.optional}
        for name, kind in self.attributes.items():
            passed[name] = repr(float(given[name])) if kind is float else given[name]
        op = getattr(library.load(), f"KerasGdl{self.name}")
        with placement.on_host():
            made = op(**passed)
        if tf.is_tensor(made):
            return made
        # Further results serve the gradient.
        return made[0] if self.results == 1 else tuple(made[: self.results])

    def named(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def gradients(self, function: Gradients) -> Gradients:
        """Replaces the kernel's gradients, which are else the portable form's."""
        self._gradients = function
        return function

    def portable_gradients(self, op: tf.Operation, *upstream: Any) -> dict[str, Any]:
        """Those of the portable form, as `Gradients` gives them."""
        given = self.arguments_of(op)
        real = [n for n in range(self.results) if op.outputs[n].dtype.is_floating]

        def pull_back(name: str) -> tf.Tensor:
            # A copy, as one tensor may be several inputs.
            x = tf.identity(given[name])
            with tf.GradientTape() as tape:
                tape.watch(x)
                results = tf.nest.flatten(self.portable(**given | {name: x}))  # type: ignore[call-arg]
            wanted = [results[n] for n in real]
            return tape.gradient(wanted, x, [upstream[n] for n in real])

        return {
            name: functools.partial(pull_back, name)
            for name in self._places(op)
            if real and given[name].dtype.is_floating
        }

    def arguments_of(self, op: tf.Operation) -> dict[str, Any]:
        """The inputs, attributes and type that the kernel was called with."""
        places = self._places(op)
        given = {n: op.inputs[places[n]] if n in places else None for n in self.inputs}
        for name, kind in self.attributes.items():
            value = op.get_attr(name)
            given[name] = value if kind is int else kind(tf.compat.as_str(value))
        if "dtype" in self.signature.parameters:
            given["dtype"] = op.outputs[0].dtype
        return given

    def _runs_kernel(self) -> bool:
        """Only `SplineConv` warns where it can't, as it alone loses much."""
        if self.kernel is Kernel.NEVER or not tracing.may_be_native():
            return False
        if self.kernel is Kernel.WITHOUT_GPU and paths.gpus():
            return False
        paths.refuse_if_required(paths.obstacle())
        return paths.obstacle() is None

    def _places(self, op: tf.Operation) -> dict[str, int]:
        missing = [n for n in self.optional if not op.get_attr(f"has_{n}")]
        present = [name for name in self.inputs if name not in missing]
        return {name: place for place, name in enumerate(present)}

    def _differentiate(self, op: tf.Operation, *upstream: Any) -> list[Any]:
        ways, unwatched = self._gradients(op, *upstream), unwatched_inputs(op)
        return [
            ways[name]() if name in ways and place not in unwatched else None
            for name, place in self._places(op).items()
        ]


def operation(
    name: str,
    kernel: Kernel = Kernel.WITHOUT_GPU,
    *,
    is_exported: bool = True,
    hints: Collection[str] = (),
    only_for: Mapping[str, int] | None = None,
) -> Callable[[Callable[Arguments, Any]], Operation[Arguments]]:
    """Turns a portable form into an operation.

    Args:
        name: That of its declaration in C++, and of its ONNX function.
        kernel: When its kernel runs.
        is_exported: Whether it has an ONNX function, which a native file then calls.
        hints: Parameters that only the portable form reads, and that change no result.
        only_for: For an optional input that only one result needs, that result's place.
            A file that doesn't use the result then doesn't ask for the input.
    """
    return lambda portable: Operation(
        portable, name, kernel, is_exported, hints, only_for or {}
    )
