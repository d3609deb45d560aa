"""Places a traced function as TensorFlow would beside a GPU, by its kernel registry.

An op runs on the GPU if it has a kernel there for its types, and isn't pinned to the
CPU. Even then, the arguments that the kernel declares `HostMemory` lie on the host.
Inputs start on the GPU. Of the optimizer's passes, only pruning and the folding of
small constants are followed, so a real step may copy less.
"""

import collections
import functools

import tensorflow as tf
from tensorflow.python.framework import kernels

# These give the host a size or a verdict that only the GPU knows.
_WAITING = {"Where", "Unique", "DynamicPartition", "KerasGdlSplineGpuPlan"}
# The placer puts these with their input.
_METADATA = {"Shape", "Size", "Rank"}
# Their GPU kernels need nvcc, but one macro registers those of both devices.
_SPLINE = {"KerasGdlSplineConv", "KerasGdlSplineConvGrad", "KerasGdlSplineGpuPlan"}


def is_small(tensor):
    return tensor.shape.is_fully_defined() and tensor.shape.num_elements() <= 64


class Placement:
    """`copies` has the readers of each tensor that goes from the GPU to the host."""

    def __init__(self, graph):
        self.copies, self.waiting = collections.defaultdict(list), []
        self._place(graph, ["gpu"] * len(graph.inputs))

    @property
    def waits(self):
        return len(self.copies) + len(self.waiting)

    def arrays(self):
        """The readers' types, for each copy that may have a row for each node."""
        return {
            name: {op.type for op in readers}
            for (name, is_array), readers in self.copies.items()
            if is_array
        }

    def _place(self, graph, arguments):
        memory = dict(zip((x.name for x in graph.inputs), arguments, strict=True))
        for op in _needed(graph):
            if op.type == "Placeholder":
                continue
            given = [memory[x.name] for x in op.inputs]
            if op.type in ("If", "StatelessIf"):
                # A check that holds takes its first branch.
                wanted = ["host", *given[1:]]
                branch = graph._get_function(op.get_attr("then_branch").name).graph
                made = self._place(branch, given[1:])
            else:
                wanted, made = self._memory_of(op, given)
            for x, has, wants in zip(op.inputs, given, wanted, strict=True):
                if (has, wants) == ("gpu", "host"):
                    self.copies[x.name, not is_small(x)].append(op)
            memory.update(zip((x.name for x in op.outputs), made, strict=True))
        return [memory[x.name] for x in graph.outputs]

    def _memory_of(self, op, given):
        assert not any(x.HasField("func") for x in op.node_def.attr.values()), op.type
        is_known = set(given) <= {"constant"} and not op.op_def.is_stateful
        if is_known and all(map(is_small, op.outputs)):
            return given, ["constant"] * len(op.outputs)
        kernel = None if "CPU" in op.device else _gpu_kernel(op)
        if kernel is None or (op.type in _METADATA and given == ["host"]):
            return ["host"] * len(given), ["host"] * len(op.outputs)
        if _waits(op):
            self.waiting.append(op)
        wanted, made = (
            [
                "host" if arg.name in kernel.host_memory_arg else "gpu"
                for arg in args
                for _ in range(_length(op, arg))
            ]
            for args in (op.op_def.input_arg, op.op_def.output_arg)
        )
        # A variable's handle is never copied.
        handles = (x.dtype == tf.resource for x in op.inputs)
        return ["gpu" if h else w for h, w in zip(handles, wanted, strict=True)], made


def _needed(graph):
    pending = [x.op for x in graph.outputs] + list(graph.control_outputs)
    found = set(pending)
    while pending:
        op = pending.pop()
        earlier = {*(x.op for x in op.inputs), *op.control_inputs} - found
        found |= earlier
        pending += earlier
    return [op for op in graph.get_operations() if op in found]


def _waits(op):
    if op.type in ("KerasGdlSplineConv", "KerasGdlSplineConvGrad"):
        return op.inputs[7].shape == [0]  # Without a plan, it makes its own.
    if op.type == "KerasGdlSplineGpuPlan" and op.get_attr("remember"):
        return False
    return op.type in _WAITING


def _length(op, arg):
    if arg.type_list_attr:
        return len(op.get_attr(arg.type_list_attr))
    return op.get_attr(arg.number_attr) if arg.number_attr else 1


@functools.cache
def _registered(name):
    return kernels.get_registered_kernels_for_op(name).kernel


def _gpu_kernel(op):
    def allows(constraint):
        types = tf.nest.flatten(op.get_attr(constraint.name))
        return all(x in constraint.allowed_values.list.type for x in types)

    for device in ["CPU"] if op.type in _SPLINE else ["GPU", "DEFAULT"]:
        for kernel in _registered(op.type):
            is_plain = kernel.device_type == device and not kernel.label
            if is_plain and all(map(allows, kernel.constraint)):
                return kernel
    return None
