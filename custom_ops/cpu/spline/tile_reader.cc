// Expands a tile. Its edges are sorted by knot cell, so that the basis is evaluated in
// long loops, and a control point's entries are a few spans of slots.

#include "custom_ops/cpu/spline/tile_reader.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "custom_ops/cpu/spline/microkernels.h"

namespace keras_gdl::cpu {

template <typename T>
const Tile<T>& TileReader<T>::read(int index) {
  if (index == current_) return tile_;
  current_ = index;
  if (content_ == kWeights && plan_.place(index).expanded) {
    return tile_ = plan_.stored(index);
  }
  static_cast<TileSizes&>(tile_) = {plan_.place(index).sizes.edges, 0, 0, 0};
  locate_edges(index);
  sort_by_key(tile_.edges, spline_.control_points());
  assign_slots(index);
  evaluate_basis();
  find_spans();
  const int spans = int(spans_.size());
  sort_by_key(spans, spline_.control_points());
  for (int first = 0, last = 0; first < spans; first = last) {
    const int point = keys_[order_[first]];
    while (last < spans && keys_[order_[last]] == point) ++last;
    add_block(point, order_.data() + first, order_.data() + last);
  }
  return tile_ = {tile_,           weights_.data(), neighbours_.data(), indices_.data(),
                  headers_.data(), lengths_.data(), owners_.data(),     slots_.data()};
}

// An edge's key is the first control point of its cell.
template <typename T>
void TileReader<T>::locate_edges(int index) {
  const int edges = tile_.edges, record_bytes = plan_.header().record_bytes;
  int32_t* __restrict keys = keys_.zeros(padded<float>(edges));
  T* __restrict fractions = fractions_.reserve(edges * spline_.dimensions);
  const Spline spline = spline_;
  for (int axis = 0, stride = 1; axis < spline.dimensions; ++axis) {
    const char* from = plan_.records(index) + sizeof(EdgeRecord) + axis * sizeof(T);
    for (int edge = 0; edge < edges; ++edge, from += record_bytes) {
      std::memcpy(fractions + edge, from, sizeof(T));
    }
    microkernels<T>().locate(spline, axis, stride, edges, fractions, keys);
    fractions += edges;
    stride *= spline.size[axis];
  }
}

// Leaves in `order_` the stable order of `count` keys, each below `range`.
template <typename T>
void TileReader<T>::sort_by_key(int count, int range) {
  constexpr int kDigitBits = 10, kDigits = 1 << kDigitBits;
  const int32_t* keys = keys_.data();
  order_.reserve(count);
  std::iota(order_.data(), order_.data() + count, 0);
  spare_.reserve(count);
  for (int shift = 0; (range - 1) >> shift; shift += kDigitBits) {
    const auto digit = [=](int i) { return (keys[i] >> shift) & (kDigits - 1); };
    const int digits = std::min(kDigits, ((range - 1) >> shift) + 1);
    int32_t starts[kDigits];
    std::fill_n(starts, digits, 0);
    for (int i = 0; i < count; ++i) ++starts[digit(i)];
    std::exclusive_scan(starts, starts + digits, starts, 0);
    const int32_t* from = order_.data();
    int32_t* to = spare_.data();
    for (int i = 0; i < count; ++i) to[starts[digit(from[i])]++] = from[i];
    std::swap(order_, spare_);
  }
}

// Also starts the basis with each edge's share in the mean.
template <typename T>
void TileReader<T>::assign_slots(int index) {
  const int edges = tile_.edges, record_bytes = plan_.header().record_bytes;
  const Range owners = plan_.owners(plan_.place(index).bucket);
  int32_t* __restrict neighbours = neighbours_.reserve(edges);
  int32_t* __restrict indices = indices_.reserve(edges);
  uint16_t* __restrict lanes = lanes_.reserve(edges);
  T* __restrict shares = basis_.reserve(edges * spline_.support());
  const int32_t *order = order_.data(), *degrees = plan_.degrees();
  const bool owners_are_targets = plan_.header().side == kTarget;
  const char* records = plan_.records(index);

  uint16_t lane_of[kMaxBucketOwners], edges_in_lane[kMaxBucketOwners] = {};
  int num_lanes = owners.size();
  std::iota(lane_of, lane_of + num_lanes, 0);
  std::iota(lane_owners_, lane_owners_ + num_lanes, 0);
  for (int slot = 0; slot < edges; ++slot) {
    EdgeRecord record;
    std::memcpy(&record, records + order[slot] * record_bytes, sizeof record);
    neighbours[slot] = record.neighbour;
    indices[slot] = record.index;
    const int owner = record.owner - owners.first;
    if (edges_in_lane[owner]++ == kMaxRowEdges) {
      edges_in_lane[owner] = 1;
      lane_owners_[lane_of[owner] = num_lanes++] = owner;
    }
    lanes[slot] = lane_of[owner];
    const int target = owners_are_targets ? record.owner : record.neighbour;
    shares[slot] = degrees ? T(degrees[target]) : T(1);
  }
  for (int slot = 0; slot < edges; ++slot) shares[slot] = 1 / shares[slot];
}

template <typename T>
void TileReader<T>::evaluate_basis() {
  const int edges = tile_.edges;
  if (content_ == kTerms) {
    for (int term = 0; term < spline_.support(); ++term) {
      std::fill_n(&basis_[term * edges], edges, T(term));
    }
    return;
  }
  const int32_t* order = order_.data();
  T* __restrict places = places_.reserve(edges);
  for (int axis = 0, terms = 1; axis < spline_.dimensions; ++axis) {
    const T* fractions = &fractions_[axis * edges];
    for (int slot = 0; slot < edges; ++slot) places[slot] = fractions[order[slot]];
    microkernels<T>().extend_basis(spline_.degree, edges, places, terms, basis_.data());
    terms *= spline_.degree + 1;
  }
}

// A span's key is its control point.
template <typename T>
void TileReader<T>::find_spans() {
  const int edges = tile_.edges, support = spline_.support();
  const auto cell_of = [keys = keys_.data(), order = order_.data()](int slot) {
    return keys[order[slot]];
  };
  spans_.clear();
  for (int first = 0, last = 0; first < edges; first = last) {
    int cell = cell_of(first);
    while (last < edges && cell_of(last) == cell) ++last;
    const int known = int(spans_.size());
    int32_t* points = spare_.reserve(known + support, known) + known;
    points[0] = 0;
    for (int axis = 0, terms = 1, stride = 1; axis < spline_.dimensions; ++axis) {
      const int size = spline_.size[axis], start = cell % size;
      for (int piece = spline_.degree; piece >= 0; --piece) {
        const int place = start + piece < size ? start + piece : (start + piece) % size;
        for (int term = 0; term < terms; ++term) {
          points[piece * terms + term] = points[term] + place * stride;
        }
      }
      cell /= size;
      stride *= size;
      terms *= spline_.degree + 1;
    }
    for (int term = 0; term < support; ++term) spans_.push_back({first, last, term});
  }
  std::swap(keys_, spare_);
}

template <typename T>
void TileReader<T>::add_block(int point, const int32_t* first_span,
                              const int32_t* last_span) {
  const uint16_t* lanes = lanes_.data();
  int rows = 0;
  for (const int32_t* at = first_span; at < last_span; ++at) {
    const Span span = spans_[*at];
    for (int slot = span.first_slot; slot < span.last_slot; ++slot) {
      const int lane = used_lanes_[rows] = lanes[slot];
      rows += lane_counts_[lane]++ == 0;
    }
  }
  sort_rows(rows);

  headers_.reserve(tile_.blocks + 1, tile_.blocks);
  headers_[tile_.blocks++] = {point, rows, tile_.slices, tile_.entries};
  const int slices = tile_.slices + int(divide_up(rows, kSliceRows));
  lengths_.reserve(slices, tile_.slices);
  uint16_t* owners = owners_.reserve(slices * kSliceRows, tile_.slices * kSliceRows) +
                     tile_.slices * kSliceRows;
  const int known = tile_.entries;
  int entries = known;
  for (int first = 0; first < rows; first += kSliceRows) {
    int length = 0;
    for (int row = 0; row < std::min(kSliceRows, rows - first); ++row) {
      const int lane = sorted_lanes_[first + row];
      length = std::max(length, std::exchange(lane_counts_[lane], 0));
      lane_cursors_[lane] = entries + row;
      owners[first + row] = lane_owners_[lane];
    }
    lengths_[tile_.slices++] = length;
    entries += length * kSliceRows;
  }
  tile_.entries = entries;

  T* __restrict weights = weights_.reserve(entries, known);
  uint16_t* __restrict slots = slots_.reserve(entries, known);
  std::fill(weights + known, weights + entries, T(0));
  std::fill(slots + known, slots + entries, uint16_t(tile_.edges));
  for (const int32_t* at = first_span; at < last_span; ++at) {
    const Span span = spans_[*at];
    const T* basis = &basis_[span.term * tile_.edges];
    for (int slot = span.first_slot; slot < span.last_slot; ++slot) {
      const int entry = lane_cursors_[lanes[slot]];
      lane_cursors_[lanes[slot]] = entry + kSliceRows;
      weights[entry] = basis[slot];
      slots[entry] = uint16_t(slot);
    }
  }
}

// From `used_lanes_` to `sorted_lanes_`, the longest first. Only a closed axis with
// fewer points than terms makes rows longer than kMaxRowEdges; they count as equal.
template <typename T>
void TileReader<T>::sort_rows(int rows) {
  int32_t starts[kMaxRowEdges + 1] = {};
  int longest = 0;
  const auto length = [&](int row) {
    return std::min(lane_counts_[used_lanes_[row]], kMaxRowEdges);
  };
  for (int row = 0; row < rows; ++row) {
    ++starts[length(row)];
    longest = std::max(longest, length(row));
  }
  for (int start = 0; longest > 0; --longest) {
    start += std::exchange(starts[longest], start);
  }
  for (int row = 0; row < rows; ++row) {
    sorted_lanes_[starts[length(row)]++] = used_lanes_[row];
  }
}

template class TileReader<float>;
template class TileReader<double>;

}  // namespace keras_gdl::cpu
