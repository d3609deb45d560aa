// The ops' signatures. keras_gdl/ops/spline/native.py and plan.py call them.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace keras_gdl {
namespace {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

absl::Status forward_shapes(InferenceContext* context) {
  ShapeHandle nodes, kernel;
  DimensionHandle targets;
  TF_RETURN_IF_ERROR(context->WithRank(context->input(0), 3, &nodes));
  TF_RETURN_IF_ERROR(context->WithRank(context->input(3), 3, &kernel));
  TF_RETURN_IF_ERROR(context->MakeDimForScalarInput(7, &targets));
  context->set_output(0, context->MakeShape({context->Dim(nodes, 0), targets,
                                             context->Dim(kernel, 2)}));
  context->set_output(1, context->UnknownShape());
  return absl::OkStatus();
}

absl::Status backward_shapes(InferenceContext* context) {
  const std::pair<const char*, int> inputs[] = {{"for_nodes", 0},
                                                {"for_pseudo", 2},
                                                {"for_kernel", 3},
                                                {"for_root_kernel", 4},
                                                {"for_bias", 5}};
  int output = 0;
  for (const auto& [flag, input] : inputs) {
    bool wanted;
    TF_RETURN_IF_ERROR(context->GetAttr(flag, &wanted));
    context->set_output(output++, wanted ? context->input(input) : context->Vector(0));
  }
  return absl::OkStatus();
}

// With `remember`, the op keeps its last plan for as long as the inputs stay the same.
REGISTER_OP("KerasGdlSplinePlan")
    .Input("edges: int64")
    .Input("pseudo: T")
    .Input("num_sources: int64")
    .Input("num_targets: int64")
    .Output("plan: uint8")
    .Attr("T: {float, double}")
    .Attr("kernel_size: list(int)")
    .Attr("degree: int")
    .Attr("closed: list(bool)")
    .Attr("aggregation: {'sum', 'mean', 'max'}")
    .Attr("backward: bool")
    .Attr("remember: bool")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Vector(InferenceContext::kUnknownDim));
      return absl::OkStatus();
    });

// `label` is empty: its shape tells the host what the plan is for. On the CPU there is
// no plan, so this op must not be folded into a constant.
REGISTER_OP("KerasGdlSplineGpuPlan")
    .Input("edges: int64")
    .Input("pseudo: T")
    .Input("num_sources: int64")
    .Input("num_targets: int64")
    .Output("plan: uint8")
    .Output("label: uint8")
    .Attr("T: {float, double}")
    .Attr("kernel_size: list(int)")
    .Attr("degree: int")
    .Attr("closed: list(bool)")
    .Attr("aggregation: {'sum', 'mean', 'max'}")
    .Attr("remember: bool")
    .SetDoNotOptimize()
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Vector(InferenceContext::kUnknownDim));
      context->set_output(1, context->UnknownShape());
      return absl::OkStatus();
    });

// `root_kernel`, `bias`, `plan` and `plan_label` are missing where their shape is [0].
// The roots are the nodes. `winners` is empty unless the aggregation is max.
//
// X is T, or narrower with T = float. Only a GPU reads `product`. With "auto", it uses
// tensor cores for the narrow types, and for float where TensorFlow allows TF32.
REGISTER_OP("KerasGdlSplineConv")
    .Input("nodes: X")
    .Input("edges: int64")
    .Input("pseudo: T")
    .Input("kernel: T")
    .Input("root_kernel: T")
    .Input("bias: T")
    .Input("plan: uint8")
    .Input("num_targets: int64")
    .Input("plan_label: uint8")
    .Output("output: X")
    .Output("winners: int32")
    .Attr("T: {float, double}")
    .Attr("kernel_size: list(int)")
    .Attr("degree: int")
    .Attr("closed: list(bool)")
    .Attr("aggregation: {'sum', 'mean', 'max'}")
    .Attr("activation: {'linear', 'relu', 'elu'} = 'linear'")
    .Attr("X: {half, bfloat16, float, double}")
    .Attr("product: {'auto', 'scalar', 'tensor_cores'} = 'auto'")
    .SetShapeFn(forward_shapes);

// A gradient that isn't asked for is empty. Only an activation needs `output`.
REGISTER_OP("KerasGdlSplineConvGrad")
    .Input("nodes: X")
    .Input("edges: int64")
    .Input("pseudo: T")
    .Input("kernel: T")
    .Input("root_kernel: T")
    .Input("bias: T")
    .Input("plan: uint8")
    .Input("upstream: X")
    .Input("winners: int32")
    .Input("output: X")
    .Input("plan_label: uint8")
    .Output("nodes_gradient: X")
    .Output("pseudo_gradient: T")
    .Output("kernel_gradient: T")
    .Output("root_kernel_gradient: T")
    .Output("bias_gradient: T")
    .Attr("T: {float, double}")
    .Attr("kernel_size: list(int)")
    .Attr("degree: int")
    .Attr("closed: list(bool)")
    .Attr("aggregation: {'sum', 'mean', 'max'}")
    .Attr("activation: {'linear', 'relu', 'elu'} = 'linear'")
    .Attr("X: {half, bfloat16, float, double}")
    .Attr("product: {'auto', 'scalar', 'tensor_cores'} = 'auto'")
    .Attr("for_nodes: bool")
    .Attr("for_pseudo: bool")
    .Attr("for_kernel: bool")
    .Attr("for_root_kernel: bool")
    .Attr("for_bias: bool")
    .SetShapeFn(backward_shapes);

}  // namespace
}  // namespace keras_gdl
