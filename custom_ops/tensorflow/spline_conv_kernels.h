// The ops' kernels for any device: they read the inputs, allocate, and call the device.

#ifndef KERAS_GDL_TENSORFLOW_SPLINE_CONV_KERNELS_H_
#define KERAS_GDL_TENSORFLOW_SPLINE_CONV_KERNELS_H_

#include <string>
#include <vector>

#include "custom_ops/tensorflow/adapter.h"
#include "custom_ops/tensorflow/last_plan.h"
#include "custom_ops/validation.h"

namespace keras_gdl {

using tensorflow::OpKernelConstruction;
using tensorflow::OpKernelContext;
using tensorflow::Tensor;
using tensorflow::TensorShape;

inline Sizes sizes_of(const Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Sizes(sizes.begin(), sizes.end());
}

inline int64_t read_count(const Tensor& tensor, const char* name) {
  require_shape(sizes_of(tensor), name, "[]", {});
  return tensor.scalar<int64_t>()();
}

template <typename Value>
Value attribute(OpKernelConstruction* context, const char* name) {
  Value value;
  throw_if_error(context->GetAttr(name, &value));
  return value;
}

// The type in which a tensor holds what the kernels call `Value`.
template <typename Value>
struct InTensor {
  using Type = Value;
};

template <typename Value>
Value* values_of(const Tensor& tensor) {
  const void* values = tensor.flat<typename InTensor<Value>::Type>().data();
  return static_cast<Value*>(const_cast<void*>(values));
}

// Returns null, and leaves the output empty, unless it is wanted.
template <typename Value>
Value* allocate(OpKernelContext* context, int index, const TensorShape& shape,
                bool wanted = true) {
  Tensor* tensor;
  throw_if_error(
      context->allocate_output(index, wanted ? shape : TensorShape({0}), &tensor));
  return wanted ? values_of<Value>(*tensor) : nullptr;
}

class SplineKernel : public tensorflow::OpKernel {
 public:
  explicit SplineKernel(OpKernelConstruction* context) : OpKernel(context) {
    report_errors(context, [&] {
      spline_ = checked_spline(attribute<Sizes>(context, "kernel_size"),
                               attribute<int64_t>(context, "degree"),
                               attribute<std::vector<bool>>(context, "closed"));
      aggregation_ =
          checked_aggregation(attribute<std::string>(context, "aggregation"));
    });
  }

  void Compute(OpKernelContext* context) final {
    report_errors(context, [&] { compute(context); });
  }

 protected:
  virtual void compute(OpKernelContext* context) = 0;

  Spline spline_{};
  Aggregation aggregation_{};
};

template <typename T>
class PlanKernel : public SplineKernel {
 public:
  explicit PlanKernel(OpKernelConstruction* context) : SplineKernel(context) {
    report_errors(context, [&] { remembers_ = attribute<bool>(context, "remember"); });
  }

 private:
  virtual void plan(OpKernelContext* context, const Geometry& geometry,
                    const int64_t* edges, const T* pseudo) = 0;

  void compute(OpKernelContext* context) final {
    if (remembers_ && last_.recall(context)) return;
    const Tensor &edges = context->input(0), &pseudo = context->input(1);
    plan(context,
         checked_geometry(spline_, aggregation_, sizes_of(edges), sizes_of(pseudo),
                          read_count(context->input(2), "num_sources"),
                          read_count(context->input(3), "num_targets")),
         values_of<int64_t>(edges), values_of<T>(pseudo));
    if (remembers_) last_.keep(context);
  }

  bool remembers_ = false;
  LastPlan last_;
};

// The inputs that the forward and the backward op both start with.
enum Input {
  kNodes,
  kEdges,
  kPseudo,
  kKernel,
  kRootKernel,
  kBias,
  kPointwiseKernel,
  kPlan,
  kOthers
};

template <typename Backend, typename T, typename X>
class ConvolutionKernel : public SplineKernel {
 public:
  explicit ConvolutionKernel(OpKernelConstruction* context)
      : SplineKernel(context), backend_(context) {
    report_errors(context, [&] {
      activation_ = checked_activation(attribute<std::string>(context, "activation"));
    });
  }

 protected:
  static bool is_separable(OpKernelContext* context) {
    return sizes_of(context->input(kPointwiseKernel)) != Sizes{0};
  }

  Convolution<T, X> read_convolution(OpKernelContext* context, int64_t targets) const {
    const Tensor &nodes = context->input(kNodes), &edges = context->input(kEdges),
                 &pseudo = context->input(kPseudo), &kernel = context->input(kKernel);
    InputSizes sizes{sizes_of(nodes), sizes_of(edges), sizes_of(pseudo),
                     sizes_of(kernel)};
    if (is_separable(context))
      sizes.pointwise_kernel = sizes_of(context->input(kPointwiseKernel));
    return {checked_shape(spline_, aggregation_, sizes, targets), values_of<X>(nodes),
            values_of<int64_t>(edges), values_of<T>(pseudo), values_of<T>(kernel)};
  }

  Finish<T, X> read_finish(OpKernelContext* context,
                           const Convolution<T, X>& conv) const {
    const Tensor &root = context->input(kRootKernel), &bias = context->input(kBias);
    Finish<T, X> finish;
    finish.activation = activation_;
    if (sizes_of(root) != Sizes{0}) {
      finish.roots = conv.nodes;
      finish.root_channels =
          checked_root_channels(conv, is_separable(context),
                                sizes_of(context->input(kNodes)), sizes_of(root));
      finish.root_kernel = values_of<T>(root);
    }
    if (sizes_of(bias) != Sizes{0}) {
      check_bias(conv, sizes_of(bias));
      finish.bias = values_of<T>(bias);
    }
    if (is_separable(context)) {
      finish.pointwise_kernel =
          or_placeholder(values_of<T>(context->input(kPointwiseKernel)));
    }
    return finish;
  }

  const Backend backend_;

 private:
  Activation activation_{};
};

template <typename Backend, typename T, typename X>
class ForwardKernel : public ConvolutionKernel<Backend, T, X> {
 public:
  using ConvolutionKernel<Backend, T, X>::ConvolutionKernel;

 private:
  void compute(OpKernelContext* context) override {
    const Convolution<T, X> conv = this->read_convolution(
        context, read_count(context->input(kOthers), "num_targets"));
    const Finish<T, X> finish = this->read_finish(context, conv);
    const auto rows_of = [&](int channels) {
      TensorShape shape;
      throw_if_error(TensorShape::BuildTensorShape(
          {conv.signals, conv.targets, channels}, &shape));
      return shape;
    };
    const bool is_max = conv.aggregation == Aggregation::kMax;
    const TensorShape messages = rows_of(conv.message_channels());
    const Output<X> output{
        allocate<X>(context, 0, rows_of(conv.out_channels)),
        allocate<int32_t>(context, 1, messages, is_max),
        allocate<X>(context, 2, messages, this->is_separable(context))};
    this->backend_.forward(context, conv, finish, output);
  }
};

template <typename Backend, typename T, typename X>
class BackwardKernel : public ConvolutionKernel<Backend, T, X> {
 public:
  explicit BackwardKernel(OpKernelConstruction* context)
      : ConvolutionKernel<Backend, T, X>(context) {
    report_errors(context, [&] {
      for (const char* name : {"for_nodes", "for_pseudo", "for_kernel",
                               "for_root_kernel", "for_bias", "for_pointwise_kernel"}) {
        wanted_.push_back(attribute<bool>(context, name));
      }
    });
  }

 private:
  void compute(OpKernelContext* context) override {
    const Tensor &upstream = context->input(kOthers),
                 &winners = context->input(kOthers + 1),
                 &output = context->input(kOthers + 2),
                 &aggregated = context->input(kOthers + 3);
    const char* meaning = "[signals, num_targets, filters]";
    require_shape(sizes_of(upstream), "upstream", meaning, Sizes(3, kAnySize));
    const Convolution<T, X> conv =
        this->read_convolution(context, upstream.dim_size(1));
    const Finish<T, X> finish = this->read_finish(context, conv);
    const Sizes sizes{conv.signals, conv.targets, conv.out_channels};
    require_shape(sizes_of(upstream), "upstream", meaning, sizes);
    const bool is_max = conv.aggregation == Aggregation::kMax;
    const bool is_activated = finish.activation != Activation::kLinear;
    const Sizes messages{conv.signals, conv.targets, conv.message_channels()};
    if (is_max) require_shape(sizes_of(winners), "winners", meaning, messages);
    if (finish.pointwise_kernel)
      require_shape(sizes_of(aggregated), "aggregated", meaning, messages);
    if (is_activated) require_shape(sizes_of(output), "output", meaning, sizes);
    const Gradients<T, X> gradients{
        values_of<X>(upstream),
        is_max ? values_of<int32_t>(winners) : nullptr,
        like_input<X>(context, 0, kNodes),
        like_input<T>(context, 1, kPseudo),
        like_input<T>(context, 2, kKernel),
        like_input<T>(context, 3, kRootKernel),
        like_input<T>(context, 4, kBias),
        is_activated ? values_of<X>(output) : nullptr,
        like_input<T>(context, 5, kPointwiseKernel),
        finish.pointwise_kernel ? values_of<X>(aggregated) : nullptr};
    this->backend_.backward(context, conv, finish, gradients);
  }

  template <typename Value>
  Value* like_input(OpKernelContext* context, int index, Input input) const {
    const Tensor& tensor = context->input(input);
    Value* gradient = allocate<Value>(context, index, tensor.shape(), wanted_[index]);
    return tensor.NumElements() ? gradient : nullptr;
  }

  std::vector<bool> wanted_;  // By output.
};

// Macros, because TensorFlow's registration is one. `WHERE` calls its builder.
#define KERAS_GDL_REGISTER_PLAN(NAME, WHERE, T, Kernel)     \
  REGISTER_KERNEL_BUILDER(Name(NAME)                        \
                              .WHERE.TypeConstraint<T>("T") \
                              .HostMemory("num_sources")    \
                              .HostMemory("num_targets"),   \
                          Kernel)

#define KERAS_GDL_REGISTER_KERNELS(WHERE, Backend, T, X)               \
  REGISTER_KERNEL_BUILDER(Name("KerasGdlSplineConv")                   \
                              .WHERE.TypeConstraint<T>("T")            \
                              .TypeConstraint<InTensor<X>::Type>("X")  \
                              .HostMemory("num_targets"),              \
                          ForwardKernel<Backend, T, X>);               \
  REGISTER_KERNEL_BUILDER(Name("KerasGdlSplineConvGrad")               \
                              .WHERE.TypeConstraint<T>("T")            \
                              .TypeConstraint<InTensor<X>::Type>("X"), \
                          BackwardKernel<Backend, T, X>)

}  // namespace keras_gdl

#endif  // KERAS_GDL_TENSORFLOW_SPLINE_CONV_KERNELS_H_
