// SplineConv on an NVIDIA GPU. All arrays are on the device.
//
// <T, X> is <double, double>, or float with float, __half or __nv_bfloat16. All sums
// are taken in T, and the results have the same bits on every run.
//
// The functions queue their work and return. Only planning waits for the stream, once,
// and throws std::invalid_argument for an edge out of range. An error of CUDA's is a
// std::runtime_error.

#ifndef KERAS_GDL_CUDA_SPLINE_CONV_H_
#define KERAS_GDL_CUDA_SPLINE_CONV_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "custom_ops/convolution.h"

struct __half;
struct __nv_bfloat16;

namespace keras_gdl::gpu {

// These bound the memory. Tests lower them, to reach every path with small problems.
struct Limits {
  // Edges are taken in parts with at most this many terms, or with one edge.
  int part_terms = 1 << 21;
  // If the parts would take more, a plan holds the edges' order alone.
  int64_t plan_bytes = int64_t(1) << 30;
  // Signals and channels are taken in bands, for which a part's pairs take this much.
  int64_t band_bytes = int64_t(1) << 29;
};

// The caller's stream and memory.
struct Device {
  void* stream;  // A cudaStream_t.
  // Returns scratch memory, aligned to 16 bytes, or throws. Once the call that asked
  // for it has returned, later work on the same stream may reuse it.
  std::function<void*(size_t bytes)> allocate;
  Limits limits = {};
};

// Tensor cores round the factors to X, or from float to TF32. Where a GPU has none for
// that type, and for double, the product is scalar all the same.
enum class Product { kScalar, kTensorCores };

// One plan serves both passes, of all layers on its geometry.
template <typename T>
int64_t plan_bytes(const Geometry& geometry, const Limits& limits = {});

// Fills plan_bytes() bytes, aligned to 16. They hold no pointer, so they may move.
template <typename T>
void make_plan(const Geometry& geometry, const int64_t* edges, const T* pseudo,
               void* plan, const Device& device);

// Tells the host what a plan is for, as it can't look inside. A label begins with 0, so
// a framework can carry it as the shape of an empty tensor.
inline std::vector<int64_t> label_of(const Geometry& geometry) {
  const Spline& spline = geometry.spline;
  std::vector<int64_t> label{0,
                             geometry.sources,
                             geometry.targets,
                             geometry.num_edges,
                             int(geometry.aggregation),
                             spline.degree};
  for (int axis = 0; axis < spline.dimensions; ++axis) {
    label.push_back(2 * spline.size[axis] + spline.closed[axis]);
  }
  return label;
}

// A pass makes a plan of its own unless the size and the label are those it needs.
struct PlanBytes {
  const void* data = nullptr;
  int64_t size = 0;
  std::vector<int64_t> label = {};
};

template <typename T, typename X>
struct Layer {
  Convolution<T, X> conv;
  Finish<T, X> finish;
  Product product;
  PlanBytes plan;
};

// `output.winners` may be null where no backward pass follows.
template <typename T, typename X>
void forward(const Layer<T, X>& layer, const Output<X>& output, const Device& device);

// The roots, if there are any, must be the nodes.
template <typename T, typename X>
void backward(const Layer<T, X>& layer, const Gradients<T, X>& gradients,
              const Device& device);

// For a caller without CUDA's headers. Reading back waits for the stream.
void upload(const Device& device, const void* from, void* to, size_t bytes);
void read_back(const Device& device, const void* from, void* to, size_t bytes);

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_SPLINE_CONV_H_
