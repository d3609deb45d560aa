// The kernels of SplinePlan and SplineConv for the CUDA provider. The counts are on the
// host, and all other arrays on the GPU.

#include "custom_ops/onnxruntime/cuda/provider.h"
#include "custom_ops/onnxruntime/cuda/self_check.h"
#include "custom_ops/onnxruntime/spline_conv.h"
#include "custom_ops/validation.h"

namespace keras_gdl::ort {
namespace {

constexpr int kWord = sizeof(int64_t);

graph::Kernel plan_on_gpu(const Setup& setup) {
  return [options = Options(setup), provider = Provider(setup)](graph::Call& call) {
    const std::optional<Geometry> geometry = read_geometry(call, options);
    if (!geometry) return leave_empty(call, 0);
    void* plan = call.output<int64_t>(0, {gpu::plan_bytes<float>(*geometry) / kWord});
    call.output<int64_t>(1, gpu::label_of(*geometry));
    leave_empty(call, 2);
    gpu::make_plan(*geometry, call.input("edges").values<int64_t>(),
                   call.input("pseudo").values<float>(), plan,
                   provider.device(static_cast<Run&>(call)));
  };
}

gpu::PlanBytes shared_plan(const graph::Call& call) {
  const std::optional<Array> plan = call.find("plan"), label = call.find("label");
  if (!plan || !label) return {};
  return {plan->values<int64_t>(), kWord * plan->size(), label->shape};
}

graph::Kernel convolve_on_gpu(const Setup& setup) {
  return
      [options = Options(setup), provider = Provider(setup),
       activation = checked_activation(setup.text("activation"))](graph::Call& call) {
        const auto [conv, finish] = read_layer(call, options, activation);
        const Run& run = static_cast<Run&>(call);
        const gpu::Product product =
            trusted_product(Provider::option(run, kUseTf32) ? gpu::Product::kTensorCores
                                                            : gpu::Product::kScalar,
                            Provider::option(run, kDeviceId), provider.device(run));
        float* output =
            call.output<float>(0, {conv.signals, conv.targets, conv.out_channels});
        gpu::forward<float, float>({conv, finish, product, shared_plan(call)},
                                   {output, nullptr}, provider.device(run));
      };
}

}  // namespace

std::optional<CudaKernels> cuda_kernels() { return {{plan_on_gpu, convolve_on_gpu}}; }

}  // namespace keras_gdl::ort
