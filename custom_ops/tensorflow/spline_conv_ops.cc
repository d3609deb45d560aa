// The ops' signatures. keras_gdl/ops/spline/native.py and plan.py call them.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace keras_gdl {
namespace {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

absl::Status forward_shapes(InferenceContext* context) {
  ShapeHandle nodes, last;
  DimensionHandle targets;
  TF_RETURN_IF_ERROR(context->WithRank(context->input(0), 3, &nodes));
  const bool is_separable = context->Rank(context->input(6)) != 1;
  TF_RETURN_IF_ERROR(
      context->WithRankAtLeast(context->input(is_separable ? 6 : 3), 2, &last));
  TF_RETURN_IF_ERROR(context->MakeDimForScalarInput(8, &targets));
  context->set_output(
      0, context->MakeShape({context->Dim(nodes, 0), targets, context->Dim(last, -1)}));
  context->set_output(1, context->UnknownShape());
  context->set_output(2, context->UnknownShape());
  return absl::OkStatus();
}

absl::Status backward_shapes(InferenceContext* context) {
  const std::pair<const char*, int> inputs[] = {
      {"for_nodes", 0},       {"for_pseudo", 2}, {"for_kernel", 3},
      {"for_root_kernel", 4}, {"for_bias", 5},   {"for_pointwise_kernel", 6}};
  int output = 0;
  for (const auto& [flag, input] : inputs) {
    bool wanted;
    TF_RETURN_IF_ERROR(context->GetAttr(flag, &wanted));
    context->set_output(output++, wanted ? context->input(input) : context->Vector(0));
  }
  return absl::OkStatus();
}

// The plan is for a layer of these widths. If one of the `earlier` plans of the same
// edges and coordinates serves it, the op passes that one on.
//
// With `remember`, the op keeps its last plan for as long as the inputs stay the same.
REGISTER_OP("KerasGdlSplinePlan")
    .Input("edges: int64")
    .Input("pseudo: T")
    .Input("num_sources: int64")
    .Input("num_targets: int64")
    .Input("earlier: N * uint8")
    .Output("plan: uint8")
    .Attr("N: int >= 0")
    .Attr("channels: int >= 0")
    .Attr("filters: int >= 0")
    .Attr("depthwise: bool")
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

// A `kernel` of rank 2 is depthwise. The inputs from `root_kernel` to `plan`, and
// `plan_label`, are missing where their shape is [0]. The roots are the nodes.
// `winners` is empty unless the aggregation is max, and `aggregated` without a
// pointwise kernel.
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
    .Input("pointwise_kernel: T")
    .Input("plan: uint8")
    .Input("num_targets: int64")
    .Input("plan_label: uint8")
    .Output("output: X")
    .Output("winners: int32")
    .Output("aggregated: X")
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
    .Input("pointwise_kernel: T")
    .Input("plan: uint8")
    .Input("upstream: X")
    .Input("winners: int32")
    .Input("output: X")
    .Input("aggregated: X")
    .Input("plan_label: uint8")
    .Output("nodes_gradient: X")
    .Output("pseudo_gradient: T")
    .Output("kernel_gradient: T")
    .Output("root_kernel_gradient: T")
    .Output("bias_gradient: T")
    .Output("pointwise_kernel_gradient: T")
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
    .Attr("for_pointwise_kernel: bool")
    .SetShapeFn(backward_shapes);

}  // namespace
}  // namespace keras_gdl
