// Gives one thread the rows of a narrow layer's products, straight from the lists.
//
// An owner's edges add up in a table with a row for each control point, which stays in
// the first-level cache. The rows that they have touched then move to their control
// points' panels. After a batch of owners, each panel takes one product.

#ifndef KERAS_GDL_CPU_SPLINE_COLLECTOR_H_
#define KERAS_GDL_CPU_SPLINE_COLLECTOR_H_

#include <vector>

#include "custom_ops/cpu/lanes.h"
#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/spline/features.h"
#include "custom_ops/cpu/spline/list_reader.h"

namespace keras_gdl::cpu {

// For each cell, a bit for the rank of each of its control points.
template <typename T>
class CellMasks {
 public:
  CellMasks(const Spline& spline, const UsedPoints& used, int channels)
      : words(int(divide_up(used.count, 64))),
        lines_(padded<T>(channels) / kLine<T>),
        cells_(used.count * lines_),
        pairs_(divide_up(words, 2) * cells_) {
    for (int rank = 0; rank < used.count; ++rank) {
      uint64_t mask[kMostCollectedPoints / 64] = {};
      mark(spline, used, 0, used.point(rank), mask);
      for (int word = 0; word < words; word += 2) {
        pairs_[word / 2 * cells_ + rank * lines_] = Pair{mask[word], mask[word + 1]};
      }
    }
  }

  // A cell goes by the offset of its first term.
  void add(const int32_t* offsets, int count, uint64_t* mask) const {
    const Pair* pairs = pairs_.data();
    for (int word = 0; word < words; word += 2, pairs += cells_) {
      Pair bits{mask[word], mask[word + 1]};
      for (int at = 0; at < count; ++at)
        bits |= pairs[uint32_t(offsets[at]) / kLine<T>];
      mask[word] = bits[0], mask[word + 1] = bits[1];
    }
  }

  const int words;

 private:
  using Pair = graph::Lanes<uint64_t, 2>;

  static void mark(const Spline& spline, const UsedPoints& used, int axis, int point,
                   uint64_t* mask) {
    if (used.rank(point) < 0) return;
    mask[used.rank(point) / 64] |= uint64_t(1) << used.rank(point) % 64;
    for (int steps = 0; axis < spline.dimensions && steps <= spline.degree; ++steps) {
      mark(spline, used, axis + 1, step_along(spline, axis, point, steps), mask);
    }
  }

  int lines_, cells_;
  std::vector<Pair> pairs_;
};

template <typename T>
class Collector {
 public:
  // The features have `channels` values in a row, which fit into one panel.
  Collector(const Convolution<T>& conv, PlanView<T> plan, const CellMasks<T>& masks,
            int channels)
      : reader_(conv, plan, channels),
        masks_(masks),
        points_(plan.used().count),
        width_(padded<T>(channels)),
        batch_(rows_in_batch(points_, conv.spline.support())),
        is_one_cell_(conv.spline.has_one_cell()),
        starts_(points_),
        counts_(points_),
        cleared_(points_),
        owners_(points_ * batch_) {
    sums_.zeros(points_ * width_);
    // Narrow rows lie side by side. The spare row keeps panels in different cache sets.
    const int abreast = kPanel<T> / width_, size = (batch_ + 1) * kPanel<T>;
    for (int rank = 0; rank < points_; ++rank) {
      starts_[rank] = rank / abreast * size + rank % abreast * width_;
    }
    panels_.reserve(divide_up(points_, abreast) * size);
  }

  // Calls visit(rank, the next rank or -1, owners, rows, panel). It gives an owner's
  // rows by ascending rank, and counts the owners within the bucket.
  template <typename Visit>
  void for_each_panel(int bucket, const Neighbourhood<T>& from, const Visit& visit) {
    const Range owners = reader_.open(bucket);
    const int batches = int(divide_up(owners.size(), batch_));
    const int step = int(round_up(divide_up(owners.size(), batches), 2 * kSliceRows));
    for (int first = owners.first; first < owners.last; first += step) {
      for (int owner = first; owner < std::min(owners.last, first + step); ++owner) {
        collect(owner, uint16_t(owner - owners.first), from);
      }
      for (int rank = next_used(-1), next; rank >= 0; rank = next) {
        next = next_used(rank);
        const int rows = std::exchange(counts_[rank], 0);
        visit(rank, next, &owners_[rank * batch_], rows, whole_slices(rank, rows));
      }
    }
  }

 private:
  // Enough that the average control point gets a few slices, and few enough that the
  // panels stay in the cache.
  static int rows_in_batch(int points, int terms) {
    return points <= terms ? 48 : points <= 8 * terms ? 96 : 144;
  }

  void collect(int owner, uint16_t number, const Neighbourhood<T>& nodes) {
    const Microkernels<T>& kernels = microkernels<T>();
    const Table<T> sums{sums_.data(), width_};
    const bool is_long = reader_.degree(owner) > kRunEdges;
    uint64_t mask[kMostCollectedPoints / 64] = {};
    reader_.for_each_run(owner, nodes, [&](const Edges<T>& edges, const auto& from) {
      (is_one_cell_ ? kernels.spread_in_one_cell : kernels.spread)(edges, from, sums);
      masks_.add(edges.offsets, is_one_cell_ ? 1 : edges.count, mask);
      if (!is_long) return;
      for_each_bit(mask, masks_.words, [&](int rank) {
        totals_.take(&sums_[rank * width_], width_, rank * width_);
      });
    });
    for_each_bit(mask, is_long ? masks_.words : 0, [&](int rank) {
      totals_.give(&sums_[rank * width_], width_, rank * width_);
    });
    kernels.file(
        mask, masks_.words, sums, number,
        {panels_.data(), starts_.data(), counts_.data(), owners_.data(), batch_});
  }

  int next_used(int rank) const {
    while (++rank < points_ && !counts_[rank]) {
    }
    return rank < points_ ? rank : -1;
  }

  // The products run past the last row. What they find there must be no denormal
  // number, as those are slow.
  const T* whole_slices(int rank, int rows) {
    T* panel = &panels_[starts_[rank]];
    int& row = cleared_[rank];
    for (row = std::max(row, rows); row % kSliceRows; ++row) {
      std::fill_n(panel + row * kPanel<T>, width_, T(0));
    }
    return panel;
  }

  ListReader<T> reader_;
  const CellMasks<T>& masks_;
  int points_, width_, batch_;
  bool is_one_cell_;
  Buffer<T> sums_, panels_;
  std::vector<int32_t> starts_, counts_, cleared_;  // Of each panel.
  std::vector<uint16_t> owners_;
  LongSums totals_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_COLLECTOR_H_
