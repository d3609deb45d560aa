// Runs the convolution and its plan on TensorFlow's intra-op thread pool.

#include "custom_ops/cpu/bfloat16.h"
#include "custom_ops/cpu/spline_conv.h"
#include "custom_ops/tensorflow/spline_conv_kernels.h"

namespace keras_gdl {
namespace {

template <typename T>
class CpuPlanKernel : public PlanKernel<T> {
 public:
  explicit CpuPlanKernel(OpKernelConstruction* context) : PlanKernel<T>(context) {
    report_errors(context, [&] {
      const bool is_backward = attribute<bool>(context, "backward");
      pass_ = is_backward ? cpu::Pass::kBackward : cpu::Pass::kForward;
      widths_ = {
          checked_size(attribute<int64_t>(context, "channels"), "channels",
                       kMaxChannels),
          checked_size(attribute<int64_t>(context, "filters"), "filters", kMaxChannels),
          attribute<bool>(context, "depthwise")};
    });
  }

 private:
  void plan(OpKernelContext* context, const Geometry& geometry, const int64_t* edges,
            const T* pseudo) override {
    const cpu::PlanRequest<T> request{
        geometry, edges, pseudo, pass_, cpu::kTrainingBudget, widths_};
    for (int index = kGeometryInputs; index < context->num_inputs(); ++index) {
      const Tensor& earlier = context->input(index);
      if (cpu::serves({earlier.data(), earlier.NumElements()}, request)) {
        return context->set_output(0, earlier);
      }
    }
    uint8_t* plan = allocate<uint8_t>(context, 0, {cpu::plan_bytes(request)});
    cpu::make_plan(request, plan, threads_of(context));
  }

  cpu::Pass pass_{};
  cpu::Widths widths_;
};

// A graph that was traced for a GPU may still be placed here. Its layers get no plan.
template <typename T>
class NoPlanKernel : public PlanKernel<T> {
 public:
  using PlanKernel<T>::PlanKernel;

 private:
  void plan(OpKernelContext* context, const Geometry&, const int64_t*,
            const T*) override {
    allocate<uint8_t>(context, 0, {0});
    allocate<uint8_t>(context, 1, {0});
  }
};

struct CpuBackend {
  explicit CpuBackend(OpKernelConstruction*) {}

  template <typename T>
  void forward(OpKernelContext* context, const Convolution<T>& conv,
               const Finish<T>& finish, const Output<T>& output) const {
    cpu::forward(conv, finish, output, threads_of(context), plan_of(context));
  }

  template <typename T>
  void backward(OpKernelContext* context, const Convolution<T>& conv,
                const Finish<T>& finish, const Gradients<T>& gradients) const {
    cpu::backward(conv, finish, gradients, threads_of(context), plan_of(context));
  }

  static cpu::PlanBytes plan_of(OpKernelContext* context) {
    return {context->input(kPlan).data(), context->input(kPlan).NumElements()};
  }
};

// One call's arrays of the type X in float, and the way back.
template <typename X>
class Copies {
  const cpu::Threads threads_;

 public:
  Copies(const Convolution<float, X>& given, const Finish<float, X>& terms,
         cpu::Threads threads)
      : threads_(std::move(threads)),
        conv{given, widen(given.nodes, given.nodes_size()), given.edges, given.pseudo,
             given.kernel},
        finish{terms.roots ? conv.nodes : nullptr,
               terms.root_channels,
               terms.root_kernel,
               terms.bias,
               terms.activation,
               terms.pointwise_kernel} {}

  float* room_for(const X* values, int64_t size) const {
    return values ? static_cast<float*>(threads_.lend(size * sizeof(float))) : nullptr;
  }

  const float* widen(const X* values, int64_t size) const {
    float* wide = room_for(values, size);
    if (wide) convert(values, size, wide);
    return wide;
  }

  void narrow(const float* values, int64_t size, X* to) const {
    if (to) convert(values, size, to);
  }

  Convolution<float> conv;
  const Finish<float> finish;

 private:
  template <typename From, typename To>
  void convert(const From* from, int64_t size, To* to) const {
    if constexpr (std::is_same_v<X, tensorflow::bfloat16>) {
      using Source = std::conditional_t<sizeof(From) == 2, uint16_t, float>;
      using Target = std::conditional_t<sizeof(To) == 2, uint16_t, float>;
      cpu::convert_bfloat16(reinterpret_cast<const Source*>(from), size,
                            reinterpret_cast<Target*>(to), threads_);
    } else {
      std::transform(from, from + size, to, [](From value) { return To(value); });
    }
  }
};

// For narrow features, through copies in float.
struct WideningBackend : CpuBackend {
  using CpuBackend::CpuBackend;

  template <typename X>
  void forward(OpKernelContext* context, const Convolution<float, X>& conv,
               const Finish<float, X>& finish, const Output<X>& output) const {
    const Copies<X> copies(conv, finish, threads_of(context));
    const Output<float> wide{
        copies.room_for(output.values, conv.output_size()), output.winners,
        copies.room_for(output.aggregated, conv.aggregated_size())};
    CpuBackend::forward(context, copies.conv, copies.finish, wide);
    copies.narrow(wide.values, conv.output_size(), output.values);
    copies.narrow(wide.aggregated, conv.aggregated_size(), output.aggregated);
  }

  template <typename X>
  void backward(OpKernelContext* context, const Convolution<float, X>& conv,
                const Finish<float, X>& finish,
                const Gradients<float, X>& gradients) const {
    const Copies<X> copies(conv, finish, threads_of(context));
    const Gradients<float> wide{
        copies.widen(gradients.upstream, conv.output_size()),
        gradients.winners,
        copies.room_for(gradients.nodes, conv.nodes_size()),
        gradients.pseudo,
        gradients.kernel,
        gradients.root_kernel,
        gradients.bias,
        copies.widen(gradients.output, conv.output_size()),
        gradients.pointwise_kernel,
        copies.widen(gradients.aggregated, conv.aggregated_size())};
    CpuBackend::backward(context, copies.conv, copies.finish, wide);
    copies.narrow(wide.nodes, conv.nodes_size(), gradients.nodes);
  }
};

using tensorflow::DEVICE_CPU;

KERAS_GDL_REGISTER_PLAN("KerasGdlSplinePlan", Device(DEVICE_CPU), float,
                        CpuPlanKernel<float>);
KERAS_GDL_REGISTER_PLAN("KerasGdlSplinePlan", Device(DEVICE_CPU), double,
                        CpuPlanKernel<double>);
KERAS_GDL_REGISTER_PLAN("KerasGdlSplineGpuPlan", Device(DEVICE_CPU), float,
                        NoPlanKernel<float>);
KERAS_GDL_REGISTER_PLAN("KerasGdlSplineGpuPlan", Device(DEVICE_CPU), double,
                        NoPlanKernel<double>);
KERAS_GDL_REGISTER_KERNELS(Device(DEVICE_CPU), WideningBackend, float, Eigen::half);
KERAS_GDL_REGISTER_KERNELS(Device(DEVICE_CPU), WideningBackend, float,
                           tensorflow::bfloat16);
KERAS_GDL_REGISTER_KERNELS(Device(DEVICE_CPU), CpuBackend, float, float);
KERAS_GDL_REGISTER_KERNELS(Device(DEVICE_CPU), CpuBackend, double, double);

}  // namespace
}  // namespace keras_gdl
