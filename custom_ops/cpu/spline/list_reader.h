// Gives one thread the edges of each owner, with their basis.
//
// It evaluates the basis for as many whole lists at once as fit into a run. A longer
// list is cut into runs from its own start, so no sum depends on the other lists.

#ifndef KERAS_GDL_CPU_SPLINE_LIST_READER_H_
#define KERAS_GDL_CPU_SPLINE_LIST_READER_H_

#include <array>
#include <numeric>

#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline/plan_view.h"

namespace keras_gdl::cpu {

template <typename T>
class ListReader {
 public:
  // For tables with rows of this many channels.
  ListReader(const Convolution<T>& conv, PlanView<T> plan, int channels)
      : conv_(conv),
        plan_(plan),
        starts_(plan.starts()),
        terms_(conv.spline.support()),
        columns_(padded<T>(channels)),
        weights_(terms_ * kTermStride),
        offsets_(terms_ * kTermStride) {}

  // With an axis to differentiate `along`, the weights are the basis's derivatives.
  Range open(int bucket, int along = -1) {
    owners_ = plan_.owners(bucket);
    along_ = along;
    held_ = {0, 0};
    return owners_;
  }

  int degree(int owner) const { return starts_[owner + 1] - starts_[owner]; }

  // Calls visit(edges) for each run of an owner of the open bucket.
  template <typename Visit>
  void for_each_run(int owner, const Visit& visit) {
    for (int first = starts_[owner], end = starts_[owner + 1]; first < end;) {
      const int last = std::min(end, first + kRunEdges);
      if (first < held_.first || last > held_.last) read(owner, {first, last});
      const int at = first - held_.first;
      visit(Edges<T>{last - first, terms_, &weights_[at], &offsets_[at],
                     neighbours_ + at, indices_ + at});
      first = last;
    }
  }

  // Calls visit(edges, their neighbours' rows). Under max aggregation those are copies,
  // with zeros for the values that other edges have won.
  template <typename Visit>
  void for_each_run(int owner, const Neighbourhood<T>& from, const Visit& visit) {
    if (!from.winners)
      return for_each_run(owner, [&](auto edges) { visit(edges, from); });
    static const auto numbers = [] {
      std::array<int32_t, kRunEdges + kEdgesAhead> numbers{};
      std::iota(numbers.begin(), numbers.begin() + kRunEdges, 0);
      return numbers;
    }();
    T* won = won_.reserve(int64_t(kRunEdges) * columns_);
    for_each_run(owner, [&](Edges<T> edges) {
      microkernels<T>().keep_won(edges, from, won);
      edges.neighbours = numbers.data();
      visit(edges, Neighbourhood<T>{won, columns_});
    });
  }

  // The same, where each visit adds to one row of `sums`. It keeps a long sum accurate.
  template <typename Add>
  void add_runs(int owner, const Neighbourhood<T>& nodes, T* sums, const Add& add) {
    const bool is_long = degree(owner) > kRunEdges;
    for_each_run(owner, nodes,
                 [&](const Edges<T>& edges, const Neighbourhood<T>& from) {
                   add(edges, from);
                   if (is_long) totals_.take(sums, columns_);
                 });
    if (is_long) totals_.give(sums, columns_);
  }

 private:
  void read(int owner, Range run) {
    held_ = run;
    for (int next = owner + 1; next < owners_.last; ++next) {
      if (starts_[next + 1] - run.first > kRunEdges) break;
      held_.last = starts_[next + 1];
    }
    const T* coordinates = plan_.header().is_in_place ? read_given() : read_listed();
    const bool is_mean = conv_.aggregation == Aggregation::kMean;
    if (is_mean) read_degrees(owner);
    const int32_t* ranks = plan_.used().ranks;
    const int count = held_.size(), columns = columns_;
    microkernels<T>().evaluate(
        conv_.spline,
        {coordinates, count, is_mean ? degrees_ : nullptr, along_, ranks ? 1 : columns},
        weights_.data(), offsets_.data());
    for (int term = 0; ranks && term < terms_; ++term) {
      int32_t* __restrict at = &offsets_[term * kTermStride];
      for (int32_t* end = at + count; at < end; ++at)
        *at = std::max(0, ranks[*at]) * columns;
    }
    fetch(coordinates + count * conv_.spline.dimensions,
          count * conv_.spline.dimensions);
  }

  // The processor's own prefetcher loses a stream that is read in such short bursts.
  template <typename Value>
  static void fetch(const Value* next, int count) {
    for (int at = 0; at < count; at += kLine<Value>)
      __builtin_prefetch(next + at, 0, 2);
  }

  // The plan has checked its edges and ranked their points, but a file may give a layer
  // other ones. So both are kept in range.
  const T* read_given() {
    const int64_t* edges = conv_.edges + 2 * int64_t(held_.first);
    microkernels<T>().read_sources(edges, with_next(conv_.num_edges), conv_.sources - 1,
                                   neighbours_);
    fetch(edges + 2 * (held_.size() + kEdgesAhead), 2 * held_.size());
    if (conv_.aggregation == Aggregation::kMax) {
      for (int at = 0; at < held_.size(); ++at) indices_[at] = held_.first + at;
    }
    return conv_.pseudo + int64_t(held_.first) * conv_.spline.dimensions;
  }

  const T* read_listed() {
    const Range edges{starts_[owners_.first], starts_[owners_.last]};
    const Lists<T> lists = plan_.lists(edges);
    const int64_t at = held_.first - edges.first;
    std::copy_n(lists.neighbours + at, with_next(edges.last), neighbours_);
    fetch(lists.neighbours + at + held_.size() + kEdgesAhead, held_.size());
    if (conv_.aggregation == Aggregation::kMax || along_ >= 0) {
      std::copy_n(lists.indices + at, held_.size(), indices_);
    }
    return lists.coordinates + at * conv_.spline.dimensions;
  }

  // The kernels fetch the rows of the next edges too.
  int with_next(int end) const {
    return std::min(held_.size() + kEdgesAhead, end - held_.first);
  }

  void read_degrees(int owner) {
    if (plan_.header().side == kSource) {
      const int32_t* degrees = plan_.degrees();
      for (int at = 0; at < held_.size(); ++at) degrees_[at] = degrees[neighbours_[at]];
      return;
    }
    for (int first = held_.first; first < held_.last; first = starts_[++owner]) {
      const int count = std::min(held_.last, starts_[owner + 1]) - first;
      std::fill_n(degrees_ + (first - held_.first), count, degree(owner));
    }
  }

  const Convolution<T>& conv_;
  PlanView<T> plan_;
  const int32_t* starts_;
  int terms_, columns_, along_ = -1;
  Range owners_{}, held_{};  // The open bucket, and the edges that the arrays hold.
  Buffer<T> weights_;
  Buffer<int32_t> offsets_;
  Buffer<T> won_;
  LongSums totals_;
  int32_t neighbours_[kRunEdges + kEdgesAhead] = {};
  int32_t indices_[kRunEdges] = {}, degrees_[kRunEdges] = {};
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_LIST_READER_H_
