// Registers each operation that cpu/ declares as a TensorFlow op, for the CPU.
//
// An optional input `x` is a list of no tensors or one, which `has_x` counts.

#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/tensorflow/adapter.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"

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
  bool is_served() const override { return false; }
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

class Node final : public tensorflow::OpKernel {
 public:
  Node(const Operation& operation, tensorflow::OpKernelConstruction* context)
      : OpKernel(context) {
    report_errors(context, [&] { kernel_ = operation.make(NodeAttributes(context)); });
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

struct Factory final : tensorflow::kernel_factory::OpKernelFactory {
  explicit Factory(const Operation& operation) : operation(operation) {}

  tensorflow::OpKernel* Create(tensorflow::OpKernelConstruction* context) override {
    return new Node(operation, context);
  }

  const Operation& operation;
};

// An input of another rank than is declared tells nothing. The kernel will refuse it.
absl::Status infer_shapes(const Operation& operation, InferenceContext* context) {
  std::map<char, DimensionHandle> sizes;
  ShapeHandle leading = context->UnknownShape();
  for (const Port& input : operation.inputs) {
    std::vector<ShapeHandle> given;
    TF_RETURN_IF_ERROR(context->input(input.name, &given));
    if (given.empty() || input.axes == "...") continue;
    const bool is_open = input.axes[0] == '*';
    const int named = input.axes.size() - is_open,
              rest = context->Rank(given[0]) - named;
    if (rest < 0 || (rest && !is_open)) continue;
    if (is_open) TF_RETURN_IF_ERROR(context->Subshape(given[0], 0, rest, &leading));
    for (int axis = 0; axis < named; ++axis) {
      sizes.emplace(input.axes[is_open + axis], context->Dim(given[0], rest + axis));
    }
  }
  for (size_t index = 0; index < operation.results.size(); ++index) {
    ShapeHandle shape = context->Scalar();
    for (const char sign : operation.results[index].axes) {
      const ShapeHandle part = sign == '*'          ? leading
                               : sign == '.'        ? context->UnknownShape()
                               : std::isdigit(sign) ? context->Vector(sign - '0')
                               : sizes.count(sign)  ? context->Vector(sizes.at(sign))
                                                    : context->UnknownShapeOfRank(1);
      TF_RETURN_IF_ERROR(context->Concatenate(shape, part, &shape));
    }
    context->set_output(index, shape);
  }
  return absl::OkStatus();
}

tensorflow::OpDefBuilder signature_of(const Operation& operation) {
  tensorflow::OpDefBuilder signature("KerasGdl" + operation.name);
  bool uses[4] = {};
  const auto describe = [&](const Port& port) {
    constexpr const char* kTypes[] = {"int64", "double", "T", "dtype"};
    uses[port.element] = true;
    std::string count;
    if (port.presence == kOptional) {
      signature.Attr(absl::StrCat("has_", port.name, ": int >= 0"));
      count = absl::StrCat("has_", port.name, " * ");
    }
    return absl::StrCat(port.name, ": ", count, kTypes[port.element]);
  };
  for (const Port& input : operation.inputs) signature.Input(describe(input));
  for (const Port& result : operation.results) signature.Output(describe(result));
  if (uses[kFloat]) signature.Attr("T: {float, double} = DT_FLOAT");
  if (uses[kChosenFloat]) signature.Attr("dtype: {float, double}");
  for (const auto& [name, kind] : operation.attributes) {
    signature.Attr(
        absl::StrCat(name, kind == Attribute::kInteger ? ": int" : ": string"));
  }
  signature.SetShapeFn(
      [&](InferenceContext* context) { return infer_shapes(operation, context); });
  return signature;
}

void register_op(const Operation& operation) {
  tensorflow::OpRegistry::Global()->Register([&](tensorflow::OpRegistrationData* data) {
    return signature_of(operation).Finalize(data);
  });
  const std::string name = "KerasGdl" + operation.name;
  tensorflow::kernel_factory::OpKernelRegistrar(
      tensorflow::KernelDefBuilder(name.c_str()).Device(tensorflow::DEVICE_CPU).Build(),
      name, std::make_unique<Factory>(operation));
}

const bool kIsWatching = (watch_operations(register_op), true);

}  // namespace
}  // namespace keras_gdl::graph
