#include "custom_ops/onnxruntime/cuda/self_check.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <mutex>
#include <random>

#include "custom_ops/cpu/spline_conv.h"

namespace keras_gdl::ort {
namespace {

// More edges than CUB sorts in a single block, and more channels than fill one step.
constexpr int kNodes = 100, kEdges = 6000, kChannels = 40, kFilters = 20;

template <typename Value>
const Value* copy_to(const gpu::Device& device, const std::vector<Value>& values) {
  const size_t bytes = values.size() * sizeof(Value);
  void* memory = device.allocate(bytes);
  gpu::upload(device, values.data(), memory, bytes);
  return static_cast<Value*>(memory);
}

bool is_right(gpu::Product product, Aggregation aggregation, bool is_separable,
              const gpu::Device& device) {
  const Shape shape{{2, 1, {3, 3}, {false, true}},
                    aggregation,
                    1,
                    kNodes,
                    kNodes,
                    kEdges,
                    kChannels,
                    kFilters,
                    is_separable};
  std::minstd_rand random;
  // In 64ths, TF32 holds the factors exactly, so all products share one tolerance.
  const auto draw = [&](int64_t size, int least) {
    std::vector<float> values(size);
    for (float& value : values) value = (least + int(random() % (64 - least))) / 64.0f;
    return values;
  };
  const auto nodes = draw(shape.nodes_size(), -64),
             pseudo = draw(shape.pseudo_size(), 0);
  const auto kernel = draw(shape.kernel_size(), -64), bias = draw(kFilters, -64);
  const auto root_kernel = draw(kChannels * kFilters, -64);
  const auto pointwise = draw(kChannels * kFilters, -64);
  std::vector<int64_t> edges(2 * kEdges);
  for (int64_t& end : edges) end = random() % 5 ? random() % (kNodes - 1) : 0;

  // `place` gives an array's address on one device.
  const auto pose = [&](const auto& place) {
    const float* x = place(nodes);
    return gpu::Layer<float, float>{
        {shape, x, place(edges), place(pseudo), place(kernel)},
        {x, kChannels, place(root_kernel), place(bias), Activation::kElu,
         is_separable ? place(pointwise) : nullptr},
        product,
        {}};
  };
  std::vector<float> expected(shape.output_size()), found(expected.size());
  std::vector<int32_t> winners(shape.aggregated_size());
  const auto on_cpu = pose([](const auto& values) { return values.data(); });
  cpu::forward(
      on_cpu.conv, on_cpu.finish,
      {expected.data(), aggregation == Aggregation::kMax ? winners.data() : nullptr},
      {1, [](int, const std::function<void()>& work) { work(); }});
  const size_t bytes = found.size() * sizeof(float);
  float* output = static_cast<float*>(device.allocate(bytes));
  gpu::forward(pose([&](const auto& values) { return copy_to(device, values); }),
               {output, nullptr}, device);
  gpu::read_back(device, output, found.data(), bytes);
  // TF32 does round the aggregates of a separable layer.
  const bool is_rounded = is_separable && product == gpu::Product::kTensorCores;
  const float tolerance = is_rounded ? 1e-2f : 1e-3f;
  return std::equal(found.begin(), found.end(), expected.begin(),
                    [&](float a, float b) { return std::fabs(a - b) <= tolerance; });
}

}  // namespace

gpu::Product trusted_product(gpu::Product wanted, int number,
                             const gpu::Device& device) {
  static std::mutex mutex;
  static std::map<std::pair<int, gpu::Product>, bool> verdicts;
  const std::lock_guard<std::mutex> lock(mutex);
  for (const gpu::Product product : {wanted, gpu::Product::kScalar}) {
    const std::pair key(number, product);
    if (!verdicts.count(key)) {
      const bool verdict = is_right(product, Aggregation::kMean, false, device) &&
                           is_right(product, Aggregation::kMax, false, device) &&
                           is_right(product, Aggregation::kMean, true, device) &&
                           is_right(product, Aggregation::kMax, true, device);
      verdicts[key] = verdict;
      if (!verdict && product == gpu::Product::kTensorCores) {
        std::fprintf(stderr,
                     "keras-gdl: SplineConv runs without tensor cores. They failed the "
                     "self-check on GPU %d. Please report this.\n",
                     number);
      }
    }
    if (verdicts[key]) return product;
  }
  throw std::runtime_error(
      "The CUDA kernels of keras-gdl failed their self-check on GPU " +
      std::to_string(number) +
      ". Please report this. Without the library, the file runs in standard "
      "operators.");
}

}  // namespace keras_gdl::ort
