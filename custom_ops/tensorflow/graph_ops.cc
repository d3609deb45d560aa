// The operations of cpu/graph/ as TensorFlow ops, for the CPU.
//
// An optional input is a list of no tensors or one.

#include "absl/strings/numbers.h"
#include "custom_ops/cpu/graph/operations.h"
#include "custom_ops/cpu/graph/searches.h"
#include "custom_ops/tensorflow/adapter.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"

namespace keras_gdl::graph {
namespace {

using tensorflow::shape_inference::DimensionHandle;
using tensorflow::shape_inference::InferenceContext;
using tensorflow::shape_inference::ShapeHandle;

Type type_of(tensorflow::DataType type) {
  return type == tensorflow::DT_FLOAT    ? Type::kFloat32
         : type == tensorflow::DT_DOUBLE ? Type::kFloat64
         : type == tensorflow::DT_INT64  ? Type::kInt64
                                         : Type::kOther;
}

class NodeAttributes final : public Attributes {
 public:
  explicit NodeAttributes(tensorflow::OpKernelConstruction* context)
      : context_(context) {}

  int64_t integer(const char* name) const override { return get<int64_t>(name); }
  Sizes integers(const char* name) const override { return get<Sizes>(name); }
  std::string text(const char* name) const override { return get<std::string>(name); }

  // As text, because an attribute of type float has 32 bits.
  double real(const char* name) const override {
    double value;
    require(absl::SimpleAtod(text(name), &value), "`{}` must be a number.", name);
    return value;
  }

 private:
  template <typename T>
  T get(const char* name) const {
    T value;
    throw_if_error(context_->GetAttr(name, &value));
    return value;
  }

  tensorflow::OpKernelConstruction* context_;
};

class NodeCall final : public Call {
 public:
  explicit NodeCall(tensorflow::OpKernelContext* context)
      : context_(context), threads_(threads_of(context)) {}

  std::optional<Array> find(const char* name) const override {
    int first, end;
    throw_if_error(context_->op_kernel().InputRange(name, &first, &end));
    if (first == end) return std::nullopt;
    const tensorflow::Tensor& tensor = context_->input(first);
    const auto sizes = tensor.shape().dim_sizes();
    return Array{
        name, type_of(tensor.dtype()), {sizes.begin(), sizes.end()}, tensor.data()};
  }

  const cpu::Threads& threads() const override { return threads_; }
  int outputs() const override { return context_->num_outputs(); }
  Type output_type(int index) const override {
    return type_of(context_->expected_output_dtype(index));
  }

 private:
  void* allocate(int index, const Sizes& sizes) override {
    tensorflow::TensorShape shape;
    throw_if_error(tensorflow::TensorShape::BuildTensorShape(sizes, &shape));
    tensorflow::Tensor* tensor;
    throw_if_error(context_->allocate_output(index, shape, &tensor));
    return tensor->data();
  }

  tensorflow::OpKernelContext* context_;
  const cpu::Threads threads_;
};

template <Kernel (*kMake)(const Attributes&)>
class Node final : public tensorflow::OpKernel {
 public:
  explicit Node(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    report_errors(context, [&] { kernel_ = kMake(NodeAttributes(context)); });
  }

  void Compute(tensorflow::OpKernelContext* context) override {
    report_errors(context, [&] {
      NodeCall call(context);
      kernel_(call);
    });
  }

 private:
  Kernel kernel_;
};

DimensionHandle size_of(InferenceContext* context, int input, int axis) {
  const ShapeHandle shape = context->input(input);
  return context->Rank(shape) > axis ? context->Dim(shape, axis)
                                     : context->UnknownDim();
}

absl::Status pooled_shapes(InferenceContext* context, DimensionHandle groups) {
  ShapeHandle pooled;
  TF_RETURN_IF_ERROR(context->ReplaceDim(context->input(0), -2, groups, &pooled));
  context->set_output(0, pooled);
  context->set_output(1, context->UnknownShape());
  return absl::OkStatus();
}

// Registers the kernel, and begins the op's signature.
#define KERAS_GDL_OP(name, make)                                                  \
  REGISTER_KERNEL_BUILDER(Name(name).Device(tensorflow::DEVICE_CPU), Node<make>); \
  REGISTER_OP(name)

KERAS_GDL_OP("KerasGdlEdgeCoordinates", edge_coordinates)
    .Input("positions: T")
    .Input("edges: int64")
    .Input("graph_ids: ids * int64")
    .Output("pseudo: dtype")
    .Attr("T: {float, double}")
    .Attr("dtype: {float, double}")
    .Attr("ids: int >= 0")
    .Attr("kind: string")
    .Attr("scale: string")
    .Attr("divisor: string")
    .Attr("flip: int")
    .SetShapeFn([](InferenceContext* context) {
      std::string kind;
      TF_RETURN_IF_ERROR(context->GetAttr("kind", &kind));
      const auto columns =
          kind == "distance" ? context->MakeDim(1) : size_of(context, 0, 1);
      context->set_output(0, context->Matrix(size_of(context, 1, 0), columns));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlGraclusClusters", graclus_clusters)
    .Input("num_nodes: int64")
    .Input("edges: int64")
    .Input("edge_weights: weights")
    .Input("graph_ids: ids * int64")
    .Output("clusters: int64")
    .Attr("weights: list({float, double}) >= 0")
    .Attr("ids: int >= 0")
    .Attr("levels: int")
    .SetShapeFn([](InferenceContext* context) {
      DimensionHandle nodes;
      TF_RETURN_IF_ERROR(context->MakeDimForScalarInput(0, &nodes));
      context->set_output(0, context->Vector(nodes));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlVoxelClusters", voxel_clusters)
    .Input("positions: T")
    .Input("size: double")
    .Input("origin: origins * double")
    .Input("graph_ids: ids * int64")
    .Output("clusters: int64")
    .Attr("T: {float, double}")
    .Attr("origins: int >= 0")
    .Attr("follows_rounding: int")
    .Attr("ids: int >= 0")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Vector(size_of(context, 0, 0)));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlNearestEdges", nearest_edges)
    .Input("positions: T")
    .Input("graph_ids: ids * int64")
    .Input("targets: others")
    .Input("target_ids: other_ids * int64")
    .Output("edges: int64")
    .Attr("T: {float, double}")
    .Attr("ids: int >= 0")
    .Attr("others: list({float, double}) >= 0")
    .Attr("other_ids: int >= 0")
    .Attr("k: int")
    .Attr("squared_radius: string")
    .Attr("radius_bits: int")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Matrix(context->UnknownDim(), 2));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlNearestSources", nearest_sources)
    .Input("positions: T")
    .Input("graph_ids: ids * int64")
    .Input("targets: others")
    .Input("target_ids: other_ids * int64")
    .Output("sources: int64")
    .Attr("T: {float, double}")
    .Attr("ids: int >= 0")
    .Attr("others: list({float, double}) >= 0")
    .Attr("other_ids: int >= 0")
    .Attr("k: int")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->UnknownShapeOfRank(2));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlFarthestPointClusters", farthest_point_clusters)
    .Input("positions: T")
    .Input("graph_ids: ids * int64")
    .Output("clusters: int64")
    .Attr("T: {float, double}")
    .Attr("ids: int >= 0")
    .Attr("numerator: int")
    .Attr("denominator: int")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Vector(size_of(context, 0, 0)));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlClusterPooling", pool_clusters)
    .Input("x: T")
    .Input("clusters: int64")
    .Output("pooled: T")
    .Output("winners: int64")
    .Attr("T: {float, double}")
    .Attr("aggregation: string")
    .SetShapeFn([](InferenceContext* context) {
      return pooled_shapes(context, context->UnknownDim());
    });

KERAS_GDL_OP("KerasGdlGraphPooling", pool_graphs)
    .Input("x: T")
    .Input("graph_sizes: int64")
    .Output("pooled: T")
    .Output("winners: int64")
    .Attr("T: {float, double}")
    .Attr("aggregation: string")
    .SetShapeFn([](InferenceContext* context) {
      return pooled_shapes(context, size_of(context, 1, 0));
    });

KERAS_GDL_OP("KerasGdlMaxPoolingGrad", reward_winners)
    .Input("x: T")
    .Input("winners: int64")
    .Input("upstream: T")
    .Output("gradient: T")
    .Attr("T: {float, double}")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape);

KERAS_GDL_OP("KerasGdlCoarseEdges", coarse_edges)
    .Input("clusters: int64")
    .Input("edges: int64")
    .Input("edge_weights: weights")
    .Output("coarse_edges: int64")
    .Output("coarse_weights: dtype")
    .Attr("dtype: {float, double}")
    .Attr("weights: list({float, double}) >= 0")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Matrix(context->UnknownDim(), 2));
      context->set_output(1, context->UnknownShapeOfRank(1));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlCoarseGraphIds", coarse_graph_ids)
    .Input("clusters: int64")
    .Input("graph_ids: int64")
    .Output("coarse_ids: int64")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->UnknownShapeOfRank(1));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlCoarseGraphSizes", coarse_graph_sizes)
    .Input("clusters: int64")
    .Input("graph_sizes: int64")
    .Output("coarse_sizes: int64")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(0, context->Vector(size_of(context, 1, 0)));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlPropagate", propagate)
    .Input("x: T")
    .Input("sources: int64")
    .Input("targets: int64")
    .Input("weights: T")
    .Output("sums: T")
    .Attr("T: {float, double}")
    .SetShapeFn(tensorflow::shape_inference::UnchangedShape);

KERAS_GDL_OP("KerasGdlProjectBlocks", project_blocks)
    .Input("left: T")
    .Input("right: T")
    .Input("graph_sizes: int64")
    .Input("mass: masses * T")
    .Output("blocks: T")
    .Attr("T: {float, double}")
    .Attr("masses: int >= 0")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(
          0, context->MakeShape({size_of(context, 2, 0), size_of(context, 0, 1),
                                 size_of(context, 1, 1)}));
      return absl::OkStatus();
    });

KERAS_GDL_OP("KerasGdlExpandBlocks", expand_blocks)
    .Input("left: T")
    .Input("blocks: T")
    .Input("graph_sizes: int64")
    .Input("mass: masses * T")
    .Output("rows: T")
    .Attr("T: {float, double}")
    .Attr("masses: int >= 0")
    .SetShapeFn([](InferenceContext* context) {
      context->set_output(
          0, context->Matrix(size_of(context, 0, 0), size_of(context, 1, 2)));
      return absl::OkStatus();
    });

}  // namespace
}  // namespace keras_gdl::graph
