// The search of packets.h, for the width that this source is compiled for.

#ifndef KERAS_GDL_CPU_GEOMETRY_VECTOR_PACKETS_H_
#define KERAS_GDL_CPU_GEOMETRY_VECTOR_PACKETS_H_

#include <algorithm>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "custom_ops/cpu/geometry/packets.h"
#include "custom_ops/cpu/spline/vectors.h"

namespace keras_gdl::graph {
namespace {

constexpr int kTargets = cpu::kLanes<double>;
using Floats = Lanes<float, kTargets>;
using Words = Lanes<uint64_t, kTargets>;
// The bits of a squared distance above those of an index, plus kBias. As a double that
// is a positive, normal number, so `min` and `max` order by distance and then by index.
using Keys = Lanes<double, kTargets>;
constexpr uint64_t kBias = uint64_t(1) << 52;

Keys keys_of(Floats squares, int32_t index) {
  const auto bits = __builtin_convertvector(Lanes<uint32_t, kTargets>(squares), Words);
  return Keys((bits << 32) + (kBias + uint32_t(index)));
}

// A bit for each lane in which `a` is below `b`.
unsigned lanes_below(Keys a, Keys b) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
#elif defined(__AVX__)
  return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ));
#else
  return (a[0] < b[0]) | (a[1] < b[1]) << 1;
#endif
}

template <typename Count>
class Packet {
 public:
  Packet(const Packets& task, Count axes, int32_t first)
      : forest_(task.sources), axes_(axes), k_(task.k), places_(task.scratch) {
    for (int64_t axis = 0; axis < axes; ++axis) {
      for (int lane = 0; lane < kTargets; ++lane) {
        const int32_t slot = std::min(first + lane, task.last - 1);
        task.scratch[axis * kTargets + lane] = task.targets.column(axis)[slot];
      }
    }
    const Keys limit = keys_of(Floats{} + task.squared_radius, kMaxCount);
    for (int rank = 0; rank < k_; ++rank) best_[rank] = limit;
    visit(forest_[task.root]);
  }

  void write(int lane, int32_t* found) const {
    for (int rank = 0; rank < k_; ++rank) {
      const int32_t index = int32_t(Words(best_[rank])[lane]);
      found[rank] = index == kMaxCount ? -1 : index;
    }
  }

 private:
  using Cell = Forest<float>::Cell;
  static constexpr int kAtOnce = 4;

  Floats place(int64_t axis) const { return load<Floats>(places_ + axis * kTargets); }

  void visit(const Cell& cell) {
    if (!cell.child) return scan(cell);
    Floats squares[2] = {};
    const float* box = forest_.boxes_of_children(cell);
    for (int64_t axis = 0; axis < axes_; ++axis, box += 4) {
      for (int side = 0; side < 2; ++side) {
        const Floats at = place(axis), low = box[side] - Floats{};
        const Floats high = box[side + 2] - Floats{}, raised = at > low ? at : low;
        squares[side] += rounded_square((raised < high ? raised : high) - at);
      }
    }
    const Cell* children = &forest_[cell.child];
    const Keys keys[] = {keys_of(squares[0], children[0].lowest),
                         keys_of(squares[1], children[1].lowest)};
    // The first lane that still needs this cell decides the order. One that is content
    // would lead the others astray.
    const unsigned active =
        lanes_below(keys[0], best_[k_ - 1]) | lanes_below(keys[1], best_[k_ - 1]);
    const int nearer = (lanes_below(keys[1], keys[0]) & active & -active) != 0;
    if (active) visit(children[nearer]);
    if (lanes_below(keys[1 - nearer], best_[k_ - 1])) visit(children[1 - nearer]);
  }

  void scan(const Cell& leaf) {
    Keys accepted[Forest<float>::kLeafSize + kAtOnce];
    const Keys worst = best_[k_ - 1];
    int count = 0;
    for (int32_t slot = leaf.begin; slot < leaf.end; ++slot) {
      Floats squares = rounded_square(forest_.column(0)[slot] - place(0));
      for (int64_t axis = 1; axis < axes_; ++axis) {
        squares += rounded_square(forest_.column(axis)[slot] - place(axis));
      }
      const Keys keys = accepted[count] = keys_of(squares, forest_.index(slot));
      count += lanes_below(keys, worst) != 0;
    }
    for (int spare = 0; spare < kAtOnce; ++spare) accepted[count + spare] = worst;
    for (int first = 0; first < count; first += kAtOnce) insert(accepted + first);
  }

  // Each rank keeps the least of its key and the new ones, and hands the others on.
  void insert(const Keys* given) {
    Keys keys[kAtOnce];
    KERAS_GDL_UNROLL for (int at = 0; at < kAtOnce; ++at) keys[at] = given[at];
    for (int rank = 0; rank < k_; ++rank) {
      Keys kept = best_[rank];
      KERAS_GDL_UNROLL for (Keys& key : keys) order(kept, key);
      best_[rank] = kept;
    }
  }

  static void order(Keys& low, Keys& high) {
    const Keys a = low, b = high;
#if defined(__AVX512F__)
    low = _mm512_maskz_min_pd(-1, a, b), high = _mm512_maskz_max_pd(-1, a, b);
#elif defined(__AVX__)
    low = _mm256_min_pd(a, b), high = _mm256_max_pd(a, b);
#elif defined(__x86_64__)
    low = _mm_min_pd(a, b), high = _mm_max_pd(a, b);
#else
    low = a < b ? a : b, high = a < b ? b : a;
#endif
  }

  const Forest<float>& forest_;
  const Count axes_;
  const int k_;
  const float* places_;  // [axes, kTargets]
  Keys best_[kMostInPacket];
};

void search_with_this_width(const Packets& task) {
  with_three_axes_known(task.sources.axes(), [&](auto axes) {
    for (int32_t first = task.first; first < task.last; first += kTargets) {
      const Packet<decltype(axes)> packet(task, axes, first);
      for (int lane = 0; lane < std::min(kTargets, task.last - first); ++lane) {
        packet.write(lane, task.found + (first + lane - task.first) * task.k);
      }
    }
  });
}

}  // namespace
}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_GEOMETRY_VECTOR_PACKETS_H_
