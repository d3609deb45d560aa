// A depthwise kernel, as the microkernels read it.

#ifndef KERAS_GDL_CPU_SPLINE_DEPTHWISE_H_
#define KERAS_GDL_CPU_SPLINE_DEPTHWISE_H_

#include "custom_ops/cpu/spline/list_kernels.h"
#include "custom_ops/cpu/spline/used_points.h"

namespace keras_gdl::cpu {

// The kernel's used rows by rank, each padded to whole lines.
template <typename T>
class DepthwiseKernel {
 public:
  DepthwiseKernel(const Convolution<T>& conv, const UsedPoints& used)
      : width_(padded<T>(conv.in_channels)) {
    const int64_t channels = conv.in_channels;
    T* to = values_.zeros(int64_t(used.count) * width_);
    for (int rank = 0; rank < used.count; ++rank, to += width_) {
      std::copy_n(conv.kernel + used.point(rank) * channels, channels, to);
    }
  }

  Table<const T> table() const { return {values_.data(), width_}; }

 private:
  int width_;
  Buffer<T> values_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_DEPTHWISE_H_
