// The ops' kernels for any device: they read the inputs, allocate, and call the device.

#ifndef KERAS_GDL_TENSORFLOW_SPLINE_CONV_KERNELS_H_
#define KERAS_GDL_TENSORFLOW_SPLINE_CONV_KERNELS_H_

#include <string>
#include <vector>

#include "custom_ops/cpu/spline_conv.h"
#include "custom_ops/tensorflow/adapter.h"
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

// Returns null, and leaves the output empty, unless it is wanted.
template <typename Value>
Value* allocate(OpKernelContext* context, int index, const TensorShape& shape,
                bool wanted = true) {
  Tensor* tensor;
  throw_if_error(
      context->allocate_output(index, wanted ? shape : TensorShape({0}), &tensor));
  return wanted ? tensor->flat<Value>().data() : nullptr;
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

// Reads the inputs that the forward and the backward op both start with.
template <typename T>
class ConvolutionKernel : public SplineKernel {
 public:
  explicit ConvolutionKernel(OpKernelConstruction* context) : SplineKernel(context) {
    report_errors(context, [&] {
      activation_ = checked_activation(attribute<std::string>(context, "activation"));
    });
  }

 protected:
  enum Input { kNodes, kEdges, kPseudo, kKernel, kRootKernel, kBias, kPlan, kOthers };

  Convolution<T> read_convolution(OpKernelContext* context, int64_t targets) const {
    const Tensor &nodes = context->input(kNodes), &edges = context->input(kEdges),
                 &pseudo = context->input(kPseudo), &kernel = context->input(kKernel);
    const InputSizes sizes{sizes_of(nodes), sizes_of(edges), sizes_of(pseudo),
                           sizes_of(kernel)};
    return {checked_shape(spline_, aggregation_, sizes, targets),
            nodes.flat<T>().data(), edges.flat<int64_t>().data(),
            pseudo.flat<T>().data(), kernel.flat<T>().data()};
  }

  Finish<T> read_finish(OpKernelContext* context, const Convolution<T>& conv) const {
    const Tensor &root = context->input(kRootKernel), &bias = context->input(kBias);
    Finish<T> finish;
    finish.activation = activation_;
    if (sizes_of(root) != Sizes{0}) {
      finish.roots = conv.nodes;
      finish.root_channels =
          checked_root_channels(conv, sizes_of(context->input(kNodes)), sizes_of(root));
      finish.root_kernel = root.flat<T>().data();
    }
    if (sizes_of(bias) != Sizes{0}) {
      check_bias(conv, sizes_of(bias));
      finish.bias = bias.flat<T>().data();
    }
    return finish;
  }

  static cpu::PlanBytes read_plan(OpKernelContext* context) {
    return {context->input(kPlan).data(), context->input(kPlan).NumElements()};
  }

 private:
  Activation activation_{};
};

template <typename Backend, typename T>
class ForwardKernel : public ConvolutionKernel<T> {
 public:
  using ConvolutionKernel<T>::ConvolutionKernel;

 private:
  void compute(OpKernelContext* context) override {
    const Convolution<T> conv = this->read_convolution(
        context, read_count(context->input(this->kOthers), "num_targets"));
    const Finish<T> finish = this->read_finish(context, conv);
    TensorShape shape;
    throw_if_error(TensorShape::BuildTensorShape(
        {conv.signals, conv.targets, conv.out_channels}, &shape));
    const bool is_max = conv.aggregation == Aggregation::kMax;
    const Output<T> output{allocate<T>(context, 0, shape),
                           allocate<int32_t>(context, 1, shape, is_max)};
    Backend::forward(context, conv, finish, output, this->read_plan(context));
  }
};

template <typename Backend, typename T>
class BackwardKernel : public ConvolutionKernel<T> {
 public:
  explicit BackwardKernel(OpKernelConstruction* context)
      : ConvolutionKernel<T>(context) {
    report_errors(context, [&] {
      for (const char* name :
           {"for_nodes", "for_pseudo", "for_kernel", "for_root_kernel", "for_bias"}) {
        wanted_.push_back(attribute<bool>(context, name));
      }
    });
  }

 private:
  void compute(OpKernelContext* context) override {
    const Tensor &upstream = context->input(this->kOthers),
                 &winners = context->input(this->kOthers + 1),
                 &output = context->input(this->kOthers + 2);
    const char* meaning = "[signals, num_targets, filters]";
    require_shape(sizes_of(upstream), "upstream", meaning, Sizes(3, kAnySize));
    const Convolution<T> conv = this->read_convolution(context, upstream.dim_size(1));
    const Finish<T> finish = this->read_finish(context, conv);
    const Sizes sizes{conv.signals, conv.targets, conv.out_channels};
    require_shape(sizes_of(upstream), "upstream", meaning, sizes);
    const bool is_max = conv.aggregation == Aggregation::kMax;
    const bool is_activated = finish.activation != Activation::kLinear;
    if (is_max) require_shape(sizes_of(winners), "winners", meaning, sizes);
    if (is_activated) require_shape(sizes_of(output), "output", meaning, sizes);
    const auto like_input = [&](int index, int input) {
      const Tensor& tensor = context->input(input);
      T* gradient = allocate<T>(context, index, tensor.shape(), wanted_[index]);
      return tensor.NumElements() ? gradient : nullptr;
    };
    const Gradients<T> gradients{
        upstream.flat<T>().data(),    is_max ? winners.flat<int32_t>().data() : nullptr,
        like_input(0, this->kNodes),  like_input(1, this->kPseudo),
        like_input(2, this->kKernel), like_input(3, this->kRootKernel),
        like_input(4, this->kBias),   is_activated ? output.flat<T>().data() : nullptr};
    Backend::backward(context, conv, finish, gradients, this->read_plan(context));
  }

  std::vector<bool> wanted_;  // By output.
};

// A macro, because TensorFlow's registration is one.
#define KERAS_GDL_REGISTER_KERNELS(DEVICE, Backend, T)    \
  REGISTER_KERNEL_BUILDER(Name("KerasGdlSplineConv")      \
                              .Device(DEVICE)             \
                              .TypeConstraint<T>("T")     \
                              .HostMemory("plan")         \
                              .HostMemory("num_targets"), \
                          ForwardKernel<Backend, T>);     \
  REGISTER_KERNEL_BUILDER(Name("KerasGdlSplineConvGrad")  \
                              .Device(DEVICE)             \
                              .TypeConstraint<T>("T")     \
                              .HostMemory("plan"),        \
                          BackwardKernel<Backend, T>)

}  // namespace keras_gdl

#endif  // KERAS_GDL_TENSORFLOW_SPLINE_CONV_KERNELS_H_
