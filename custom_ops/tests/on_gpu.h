// Holds a test problem on the GPU, and solves it with the CUDA kernels.

#ifndef KERAS_GDL_TESTS_ON_GPU_H_
#define KERAS_GDL_TESTS_ON_GPU_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "custom_ops/tests/gpu_memory.h"
#include "custom_ops/tests/problems.h"

namespace keras_gdl::tests {

template <typename T>
struct GpuOptions {
  gpu::Product product = gpu::Product::kScalar;
  gpu::Limits limits = {};
  Finish<T> finish = {};  // On the host. Its roots are ignored: they are the nodes.
  bool shares_plan = true;
  int depth = 1;  // Copies of the layer, each on the output of the one before.
};

// The features are stored as X. The gradients for the root kernel, the bias and the
// pointwise kernel follow that for the kernel. Those of a stack are its first layer's.
template <typename T, typename X = T>
class OnGpu {
 public:
  explicit OnGpu(const Problem<T>& problem, const GpuOptions<T>& options = {})
      : shape_(problem.shape),
        options_(options),
        pointwise_size_(options.finish.pointwise_kernel ? matrix_size() : 0),
        root_size_(!options.finish.root_kernel ? 0
                   : shape_.is_depthwise && !options.finish.pointwise_kernel
                       ? shape_.in_channels
                       : matrix_size()),
        bias_size_(options.finish.bias ? shape_.out_channels : 0) {
    gpu::Layer<T, X> layer{
        {shape_, upload<X>(problem.nodes), upload<int64_t>(problem.edges),
         upload<T>(problem.pseudo), upload<T>(problem.kernel)},
        {nullptr, shape_.in_channels,
         memory_.upload<T>(options.finish.root_kernel, root_size_),
         memory_.upload<T>(options.finish.bias, bias_size_), options.finish.activation,
         options.finish.pointwise_kernel
             ? memory_.upload<T>(options.finish.pointwise_kernel,
                                 std::max<int64_t>(1, pointwise_size_))
             : nullptr},
        options.product,
        {}};
    if (options.shares_plan) {
      const int64_t bytes = gpu::plan_bytes<T>(shape_.geometry(), options.limits);
      plan_ = memory_.allocate<char>(bytes);
      layer.plan = {plan_, bytes, gpu::label_of(shape_.geometry())};
    }
    for (int index = 0; index < options.depth; ++index) {
      layer.finish.roots = layer.conv.nodes;
      add_stage(layer);
      layer.conv.nodes = stages_.back().output.values;
    }
    stages_.back().gradients.upstream = upload<X>(problem.upstream);
  }

  GpuMemory& memory() { return memory_; }
  int64_t plan_bytes() const { return stages_[0].layer.plan.size; }

  void plan() {
    if (!options_.shares_plan) return;
    const Convolution<T, X>& conv = stages_[0].layer.conv;
    gpu::make_plan(conv.geometry(), conv.edges, conv.pseudo, plan_, device());
  }

  void forward() {
    for (const Stage& stage : stages_)
      gpu::forward(stage.layer, stage.output, device());
  }

  // One call for each group of gradients, as TensorFlow makes them.
  void backward() {
    for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
      Gradients<T, X> wanted = stage->gradients;
      wanted.pseudo = nullptr;
      gpu::backward(stage->layer, wanted, device());
    }
  }

  void backward_for_pseudo() {
    Gradients<T, X> wanted = stages_[0].gradients;
    wanted.nodes = nullptr;
    wanted.kernel = wanted.root_kernel = wanted.bias = wanted.pointwise_kernel =
        nullptr;
    gpu::backward(stages_[0].layer, wanted, device());
  }

  void step() {
    plan();
    forward();
    backward();
  }

  Results<T> solve() {
    step();
    backward_for_pseudo();
    const Gradients<T, X>& gradients = stages_[0].gradients;
    Results<T> results(shape_);
    download(stages_.back().output.values, results.output);
    download(stages_.back().output.winners, results.winners);
    download(gradients.nodes, results.nodes);
    download(gradients.pseudo, results.pseudo);
    download(gradients.kernel, results.kernel);
    results.kernel.resize(shape_.kernel_size() + root_size_ + bias_size_ +
                          pointwise_size_);
    T* others = results.kernel.data() + shape_.kernel_size();
    memory_.download(gradients.root_kernel, others, root_size_);
    memory_.download(gradients.bias, others + root_size_, bias_size_);
    memory_.download(gradients.pointwise_kernel, others + root_size_ + bias_size_,
                     pointwise_size_);
    return results;
  }

 private:
  struct Stage {
    gpu::Layer<T, X> layer;
    Output<X> output;
    Gradients<T, X> gradients;
  };

  void add_stage(const gpu::Layer<T, X>& layer) {
    const bool is_max = shape_.aggregation == Aggregation::kMax;
    const Output<X> output{
        memory_.allocate<X>(shape_.output_size()),
        memory_.allocate<int32_t>(is_max * shape_.aggregated_size()),
        memory_.allocate<X>(pointwise_size_ ? shape_.aggregated_size() : 0)};
    const Gradients<T, X> gradients{nullptr,
                                    output.winners,
                                    memory_.allocate<X>(shape_.nodes_size()),
                                    memory_.allocate<T>(shape_.pseudo_size()),
                                    memory_.allocate<T>(shape_.kernel_size()),
                                    memory_.allocate<T>(root_size_),
                                    memory_.allocate<T>(bias_size_),
                                    output.values,
                                    memory_.allocate<T>(pointwise_size_),
                                    output.aggregated};
    if (!stages_.empty()) stages_.back().gradients.upstream = gradients.nodes;
    stages_.push_back({layer, output, gradients});
  }

  int64_t matrix_size() const {
    return int64_t(shape_.in_channels) * shape_.out_channels;
  }
  gpu::Device device() { return memory_.device(options_.limits); }

  template <typename Stored, typename Value>
  Stored* upload(const std::vector<Value>& values) {
    return memory_.upload<Stored>(values.data(), values.size());
  }

  template <typename Stored, typename Value>
  void download(const Stored* memory, std::vector<Value>& values) {
    memory_.download(memory, values.data(), values.size());
  }

  GpuMemory memory_;
  const Shape shape_;
  const GpuOptions<T> options_;
  const int64_t pointwise_size_, root_size_, bias_size_;
  void* plan_ = nullptr;
  std::vector<Stage> stages_;
};

}  // namespace keras_gdl::tests

#endif  // KERAS_GDL_TESTS_ON_GPU_H_
