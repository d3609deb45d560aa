// Gives one thread a plan's tiles, and expands those that aren't stored.

#ifndef KERAS_GDL_CPU_SPLINE_TILE_READER_H_
#define KERAS_GDL_CPU_SPLINE_TILE_READER_H_

#include <cstdint>
#include <vector>

#include "custom_ops/cpu/spline/plan_view.h"

namespace keras_gdl::cpu {

template <typename T>
class TileReader {
 public:
  // What stands in an entry: its weight, or the number of its term.
  enum Content { kWeights, kTerms };

  explicit TileReader(PlanView<T> plan, Content content = kWeights)
      : plan_(plan), spline_(plan.geometry().spline), content_(content) {}

  // The result lasts until the next call.
  const Tile<T>& read(int index);

 private:
  // The edges of one knot cell have neighbouring slots. With one term of the basis,
  // they make a span of entries that all belong to one control point.
  struct Span {
    int32_t first_slot, last_slot, term;
  };

  void locate_edges(int index);
  void assign_slots(int index);
  void split_hubs();
  void evaluate_basis();
  void find_spans();
  void add_block(int point, const int32_t* first_span, const int32_t* last_span);
  int find_rows(const int32_t* first_span, const int32_t* last_span);
  int sort_rows(int rows);
  void add_slices(int rows);
  void sort_by_key(int count, int range);

  PlanView<T> plan_;
  Spline spline_;
  Content content_;
  int current_ = -1;
  Tile<T> tile_{};

  // The tile's arrays.
  Buffer<T> weights_;
  Buffer<int32_t> neighbours_, indices_, lengths_;
  Buffer<BlockHeader> headers_;
  Buffer<uint16_t> owners_, slots_;

  // A lane is an owner with at most kMaxRowEdges of its edges: one row of any block.
  Buffer<uint16_t> lanes_;  // By slot.
  int num_lanes_ = 0;
  uint16_t lane_owners_[kMaxBlockRows + 1] = {};
  int32_t lane_counts_[kMaxBlockRows + 1] = {};  // Zeros between blocks.
  int32_t lane_starts_[kMaxBlockRows + 1];
  uint16_t used_lanes_[kMaxBlockRows + 1], sorted_lanes_[kMaxBlockRows + kSliceRows];

  Buffer<T> fractions_;  // [axes, edges], by record
  Buffer<T> places_;     // One axis of them, by slot.
  Buffer<T> basis_;      // [terms, edges]
  std::vector<Span> spans_;
  Buffer<int32_t> keys_, order_, ranks_, spare_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_TILE_READER_H_
