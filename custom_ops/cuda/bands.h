// How many signals and channels a pass takes at once, to bound its scratch memory.

#ifndef KERAS_GDL_CUDA_BANDS_H_
#define KERAS_GDL_CUDA_BANDS_H_

#include "custom_ops/cuda/plan.h"
#include "custom_ops/cuda/tables.h"

namespace keras_gdl::gpu {

template <typename T>
class Bands {
 public:
  Bands(const Shape& shape, const Plan<T>& plan, int channels, const Limits& limits)
      : pairs_(plan.max_pairs()), windows_(plan.max_terms() / kWindow) {
    const int64_t values = limits.band_bytes / sizeof(T);
    const int64_t rows = std::max(1, std::max(pairs_, 2 * windows_));
    const int64_t fitting = std::max<int64_t>(kLanes, values / rows / kLanes * kLanes);
    const int64_t all = round_up(std::max(1, channels), kQuad);
    width_ = int(std::min(fitting, all));
    const int64_t per_signal =
        std::max(rows * width_, std::max(shape.sources, shape.targets) * all);
    signals_ = int(std::clamp<int64_t>(values / per_signal, 1, shape.signals));
  }

  int signals() const { return signals_; }
  int width() const { return width_; }

  // Room for a table of pairs, for one band of these channels.
  T* allocate_pairs(const Device& device, int channels) const {
    const int64_t stride = std::min<int64_t>(width_, round_up(channels, kQuad));
    return allocate<T>(device, int64_t(pairs_) * signals_ * stride);
  }

  // Room for a table of nodes, with all these channels.
  template <typename Value>
  Value* allocate_nodes(const Device& device, int nodes, int channels) const {
    return allocate<Value>(device, round_up(channels, kQuad) * nodes * signals_);
  }

  // The scratch of reduce(), whose partials are two quads at most.
  void* allocate_windows(const Device& device) const {
    return allocate<T>(device, 2 * int64_t(windows_) * signals_ * width_);
  }

 private:
  int pairs_, windows_, width_, signals_;
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_BANDS_H_
