// Runs the convolution and its plan on TensorFlow's intra-op thread pool.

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
    });
  }

 private:
  void plan(OpKernelContext* context, const Geometry& geometry, const int64_t* edges,
            const T* pseudo) override {
    const cpu::PlanRequest<T> request{geometry, edges, pseudo, pass_,
                                      cpu::kTrainingBudget};
    uint8_t* plan = allocate<uint8_t>(context, 0, {cpu::plan_bytes(request)});
    cpu::make_plan(request, plan, threads_of(context));
  }

  cpu::Pass pass_{};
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

// For the narrow features of such a graph, through copies in float.
struct WideningBackend : CpuBackend {
  using CpuBackend::CpuBackend;

  template <typename X>
  void forward(OpKernelContext* context, const Convolution<float, X>& conv,
               const Finish<float, X>& finish, const Output<X>& output) const {
    const Widened wide(conv, finish);
    std::vector<float> values(conv.output_size());
    CpuBackend::forward<float>(context, wide.conv, wide.finish,
                               {values.data(), output.winners});
    narrow(values, output.values);
  }

  template <typename X>
  void backward(OpKernelContext* context, const Convolution<float, X>& conv,
                const Finish<float, X>& finish,
                const Gradients<float, X>& gradients) const {
    const Widened wide(conv, finish);
    const std::vector<float> upstream = widen(gradients.upstream, conv.output_size());
    const std::vector<float> output = widen(gradients.output, conv.output_size());
    std::vector<float> nodes(gradients.nodes ? conv.nodes_size() : 0);
    CpuBackend::backward<float>(
        context, wide.conv, wide.finish,
        {upstream.data(), gradients.winners, gradients.nodes ? nodes.data() : nullptr,
         gradients.pseudo, gradients.kernel, gradients.root_kernel, gradients.bias,
         gradients.output ? output.data() : nullptr});
    narrow(nodes, gradients.nodes);
  }

 private:
  template <typename X>
  static std::vector<float> widen(const X* values, int64_t size) {
    return std::vector<float>(values, values + (values ? size : 0));
  }

  template <typename X>
  static void narrow(const std::vector<float>& values, X* to) {
    for (const float value : values) *to++ = X(value);
  }

  struct Widened {
    template <typename X>
    Widened(const Convolution<float, X>& given, const Finish<float, X>& terms)
        : nodes(widen(given.nodes, given.nodes_size())),
          conv{given, nodes.data(), given.edges, given.pseudo, given.kernel},
          finish{terms.roots ? nodes.data() : nullptr, terms.root_channels,
                 terms.root_kernel, terms.bias, terms.activation} {}

    const std::vector<float> nodes;
    const Convolution<float> conv;
    const Finish<float> finish;
  };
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
