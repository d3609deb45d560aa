// Runs the convolution and its plan through the CUDA kernels.
//
// `Queue` lives for one call, and has the `stream()` that the call's work goes to.

#ifndef KERAS_GDL_TENSORFLOW_GPU_BACKEND_H_
#define KERAS_GDL_TENSORFLOW_GPU_BACKEND_H_

#include "custom_ops/cuda/spline_conv.h"
#include "custom_ops/tensorflow/spline_conv_kernels.h"
#include "tensorflow/core/platform/tensor_float_32_utils.h"

namespace keras_gdl {

// TensorFlow's types have the bits of CUDA's.
template <>
struct InTensor<__half> {
  using Type = Eigen::half;
};
template <>
struct InTensor<__nv_bfloat16> {
  using Type = tensorflow::bfloat16;
};

// The scratch is freed with the Device. TensorFlow may hand it out again while the
// kernels are still queued, but only to later work on the same stream.
inline gpu::Device device_of(OpKernelContext* context, void* stream) {
  return {stream, scratch_of(context)};
}

template <typename Queue, typename T>
class GpuPlanKernel : public PlanKernel<T> {
 public:
  using PlanKernel<T>::PlanKernel;

 private:
  void plan(OpKernelContext* context, const Geometry& geometry, const int64_t* edges,
            const T* pseudo) override {
    uint8_t* plan = allocate<uint8_t>(context, 0, {gpu::plan_bytes<T>(geometry)});
    allocate<uint8_t>(context, 1, TensorShape(gpu::label_of(geometry)));
    const Queue queue(context);
    gpu::make_plan(geometry, edges, pseudo, plan, device_of(context, queue.stream()));
  }
};

template <typename Queue>
class GpuBackend {
 public:
  explicit GpuBackend(OpKernelConstruction* context) {
    report_errors(context,
                  [&] { product_ = attribute<std::string>(context, "product"); });
  }

  template <typename T, typename X>
  void forward(OpKernelContext* context, const Convolution<T, X>& conv,
               const Finish<T, X>& finish, const Output<X>& output) const {
    const Queue queue(context);
    gpu::forward<T, X>({conv, finish, product<X>(), plan_of(context)}, output,
                       device_of(context, queue.stream()));
  }

  template <typename T, typename X>
  void backward(OpKernelContext* context, const Convolution<T, X>& conv,
                const Finish<T, X>& finish, const Gradients<T, X>& gradients) const {
    const Queue queue(context);
    gpu::backward<T, X>({conv, finish, product<X>(), plan_of(context)}, gradients,
                        device_of(context, queue.stream()));
  }

 private:
  // TensorFlow's own products read the setting when they run, too.
  template <typename X>
  gpu::Product product() const {
    const bool is_allowed =
        !std::is_same_v<X, float> || tensorflow::tensor_float_32_execution_enabled();
    return product_ == "tensor_cores" || (product_ == "auto" && is_allowed)
               ? gpu::Product::kTensorCores
               : gpu::Product::kScalar;
  }

  static gpu::PlanBytes plan_of(OpKernelContext* context) {
    const Tensor& plan = context->input(kPlan);
    const Tensor& label = context->input(context->num_inputs() - 1);
    return {plan.data(), plan.NumElements(), sizes_of(label)};
  }

  std::string product_;
};

// `Plan` is GpuPlanKernel for one Queue, and `Backend` is GpuBackend for it.
#define KERAS_GDL_REGISTER_GPU_KERNELS(WHERE, Plan, Backend)                     \
  KERAS_GDL_REGISTER_PLAN("KerasGdlSplineGpuPlan", WHERE, float, Plan<float>);   \
  KERAS_GDL_REGISTER_PLAN("KerasGdlSplineGpuPlan", WHERE, double, Plan<double>); \
  KERAS_GDL_REGISTER_KERNELS(WHERE, Backend, float, float);                      \
  KERAS_GDL_REGISTER_KERNELS(WHERE, Backend, float, __half);                     \
  KERAS_GDL_REGISTER_KERNELS(WHERE, Backend, float, __nv_bfloat16);              \
  KERAS_GDL_REGISTER_KERNELS(WHERE, Backend, double, double)

}  // namespace keras_gdl

#endif  // KERAS_GDL_TENSORFLOW_GPU_BACKEND_H_
