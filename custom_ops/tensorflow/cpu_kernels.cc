// Runs the convolution and its plan on TensorFlow's intra-op thread pool.

#include <mutex>

#include "custom_ops/tensorflow/spline_conv_kernels.h"

namespace keras_gdl {
namespace {

template <typename T>
class PlanKernel : public SplineKernel {
 public:
  explicit PlanKernel(OpKernelConstruction* context) : SplineKernel(context) {
    report_errors(context, [&] {
      const bool is_backward = attribute<bool>(context, "backward");
      pass_ = is_backward ? cpu::Pass::kBackward : cpu::Pass::kForward;
      remembers_ = attribute<bool>(context, "remember");
    });
  }

 private:
  void compute(OpKernelContext* context) override {
    if (remembers_ && recall(context)) return;
    const Tensor &edges = context->input(0), &pseudo = context->input(1);
    const cpu::PlanRequest<T> request{
        checked_geometry(spline_, aggregation_, sizes_of(edges), sizes_of(pseudo),
                         read_count(context->input(2), "num_sources"),
                         read_count(context->input(3), "num_targets")),
        edges.flat<int64_t>().data(), pseudo.flat<T>().data(), pass_,
        cpu::kTrainingBudget};
    uint8_t* plan = allocate<uint8_t>(context, 0, {cpu::plan_bytes(request)});
    cpu::make_plan(request, plan, threads_of(context));
    if (!remembers_) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    last_ = {edges, pseudo, context->input(2), context->input(3),
             *context->mutable_output(0)};
  }

  // Gives the last plan again if the inputs have the same bytes.
  bool recall(OpKernelContext* context) {
    const std::lock_guard<std::mutex> lock(mutex_);
    if (last_.empty()) return false;
    for (int index = 0; index < context->num_inputs(); ++index) {
      const Tensor &now = context->input(index), &then = last_[index];
      if (now.shape() != then.shape()) return false;
      if (now.data() != then.data() && now.tensor_data() != then.tensor_data())
        return false;
    }
    context->set_output(0, last_.back());
    return true;
  }

  cpu::Pass pass_{};
  bool remembers_ = false;
  std::mutex mutex_;
  // The inputs, then the plan. TensorFlow never writes to a tensor that is held here.
  std::vector<Tensor> last_;
};

struct CpuBackend {
  template <typename T>
  static void forward(OpKernelContext* context, const Convolution<T>& conv,
                      const Finish<T>& finish, const Output<T>& output,
                      cpu::PlanBytes plan) {
    cpu::forward(conv, finish, output, threads_of(context), plan);
  }

  template <typename T>
  static void backward(OpKernelContext* context, const Convolution<T>& conv,
                       const Finish<T>& finish, const Gradients<T>& gradients,
                       cpu::PlanBytes plan) {
    cpu::backward(conv, finish, gradients, threads_of(context), plan);
  }
};

using tensorflow::DEVICE_CPU;

REGISTER_KERNEL_BUILDER(
    Name("KerasGdlSplinePlan").Device(DEVICE_CPU).TypeConstraint<float>("T"),
    PlanKernel<float>);
REGISTER_KERNEL_BUILDER(
    Name("KerasGdlSplinePlan").Device(DEVICE_CPU).TypeConstraint<double>("T"),
    PlanKernel<double>);
KERAS_GDL_REGISTER_KERNELS(DEVICE_CPU, CpuBackend, float);
KERAS_GDL_REGISTER_KERNELS(DEVICE_CPU, CpuBackend, double);

}  // namespace
}  // namespace keras_gdl
