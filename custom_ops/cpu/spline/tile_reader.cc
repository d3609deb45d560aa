// Expands a tile. Its edges are sorted by knot cell, so that the basis is evaluated in
// long loops, and a control point's entries are a few spans of slots.
//
// The counting sorts note each item's rank while they count, and place the items in a
// loop of their own. A loop that did both would make each load of a counter wait for
// the address of the store before it, which takes three times as long. Many virtual
// machines make every load wait so.

#include "custom_ops/cpu/spline/tile_reader.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "custom_ops/cpu/spline/microkernels.h"

namespace keras_gdl::cpu {
namespace {

// put(i, take(i)) for i in [first, last). Several are taken before any is put, so that
// only one in several waits for an address.
template <typename Take, typename Put>
void in_batches(int64_t first, int64_t last, const Take& take, const Put& put) {
  for (; first + 4 <= last; first += 4) {
    const auto a = take(first), b = take(first + 1);
    const auto c = take(first + 2), d = take(first + 3);
    asm volatile("" ::: "memory");  // Else the compiler restores the plain order.
    put(first, a), put(first + 1, b), put(first + 2, c), put(first + 3, d);
  }
  for (; first < last; ++first) put(first, take(first));
}

}  // namespace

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
    const char* from = plan_.records(index) + cpu::record_bytes<T>(axis);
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
  int32_t* __restrict ranks = ranks_.reserve(count);
  for (int shift = 0; !shift || (range - 1) >> shift; shift += kDigitBits) {
    const int32_t* from = order_.data();
    int32_t* __restrict to = spare_.reserve(count);
    const auto item = [=](int i) { return shift ? from[i] : i; };
    const auto digit = [=](int i) { return (keys[item(i)] >> shift) & (kDigits - 1); };
    const int digits = std::min(kDigits, ((range - 1) >> shift) + 1);
    int32_t starts[kDigits];
    std::fill_n(starts, digits, 0);
    for (int i = 0; i < count; ++i) ranks[i] = starts[digit(i)]++;
    std::exclusive_scan(starts, starts + digits, starts, 0);
    in_batches(
        0, count, [&](int i) { return starts[digit(i)] + ranks[i]; },
        [=](int i, int place) { to[place] = item(i); });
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

  uint16_t counts[kMaxBucketOwners] = {};
  for (int slot = 0; slot < edges; ++slot) {
    EdgeRecord record;
    std::memcpy(&record, records + order[slot] * record_bytes, sizeof record);
    neighbours[slot] = record.neighbour;
    indices[slot] = record.index;
    lanes[slot] = uint16_t(record.owner - owners.first);
  }
  for (int slot = 0; slot < edges; ++slot) ++counts[lanes[slot]];
  if (!degrees) {
    std::fill_n(shares, edges, T(1));
  } else if (owners_are_targets) {
    for (int i = 0; i < edges; ++i) shares[i] = 1 / T(degrees[owners.first + lanes[i]]);
  } else {
    for (int i = 0; i < edges; ++i) shares[i] = 1 / T(degrees[neighbours[i]]);
  }
  num_lanes_ = owners.size();
  std::iota(lane_owners_, lane_owners_ + num_lanes_, 0);
  if (*std::max_element(counts, counts + num_lanes_) > kMaxRowEdges) split_hubs();
}

// So far each owner has one lane.
template <typename T>
void TileReader<T>::split_hubs() {
  uint16_t lane_of[kMaxBucketOwners], counts[kMaxBucketOwners] = {};
  std::iota(lane_of, lane_of + num_lanes_, 0);
  for (int slot = 0; slot < tile_.edges; ++slot) {
    const int owner = lanes_[slot];
    if (counts[owner]++ == kMaxRowEdges) {
      counts[owner] = 1;
      lane_owners_[lane_of[owner] = num_lanes_++] = owner;
    }
    lanes_[slot] = lane_of[owner];
  }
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
  const int rows = sort_rows(find_rows(first_span, last_span));
  const int known = tile_.entries;
  headers_.reserve(tile_.blocks + 1, tile_.blocks);
  const int used = tile_.blocks ? headers_[tile_.blocks - 1].slots_so_far : 0;
  BlockHeader& header = headers_[tile_.blocks++];
  header = {point, rows, tile_.slices, known, used};
  add_slices(rows);

  T* __restrict weights = weights_.reserve(tile_.entries, known);
  uint16_t* __restrict slots = slots_.reserve(tile_.entries, known);
  std::fill(weights + known, weights + tile_.entries, T(0));
  std::fill(slots + known, slots + tile_.entries, uint16_t(tile_.edges));
  const uint16_t* lanes = lanes_.data();
  const int32_t* ranks = ranks_.data();
  for (const int32_t* at = first_span; at < last_span; ++at) {
    const Span span = spans_[*at];
    const T* basis = &basis_[span.term * tile_.edges];
    in_batches(
        span.first_slot, span.last_slot,
        [&](int64_t slot) {
          return std::pair(uint32_t(lane_starts_[lanes[slot]] + *ranks++), basis[slot]);
        },
        [=](int64_t slot, std::pair<uint32_t, T> entry) {
          weights[entry.first] = entry.second;
          slots[entry.first] = uint16_t(slot);
        });
    header.slots_so_far = std::max(header.slots_so_far, span.last_slot);
  }
}

// Counts each lane's entries, and lists the lanes that have any. Counts and ranks go in
// steps of kSliceRows, which is how far apart a row's entries lie.
template <typename T>
int TileReader<T>::find_rows(const int32_t* first_span, const int32_t* last_span) {
  const uint16_t* lanes = lanes_.data();
  int32_t* __restrict ranks = ranks_.reserve(tile_.edges * spline_.support());
  for (const int32_t* at = first_span; at < last_span; ++at) {
    const Span span = spans_[*at];
    for (int64_t slot = span.first_slot; slot < span.last_slot; ++slot) {
      int32_t& count = lane_counts_[lanes[slot]];
      count = (*ranks++ = count) + kSliceRows;
    }
  }
  int64_t rows = 0;
  if (ranks - ranks_.data() >= num_lanes_) {
    for (int lane = 0, count = num_lanes_; lane < count; ++lane) {
      used_lanes_[rows] = uint16_t(lane);
      rows += lane_counts_[lane] != 0;
    }
    return int(rows);
  }
  ranks = ranks_.data();
  for (const int32_t* at = first_span; at < last_span; ++at) {
    const Span span = spans_[*at];
    for (int64_t slot = span.first_slot; slot < span.last_slot; ++slot) {
      used_lanes_[rows] = lanes[slot];
      rows += *ranks++ == 0;
    }
  }
  return int(rows);
}

// From `used_lanes_` to `sorted_lanes_`, the longest first. Only a closed axis with
// fewer points than terms makes rows longer than kMaxRowEdges; they count as equal.
template <typename T>
int TileReader<T>::sort_rows(int rows) {
  uint16_t lengths[kMaxBlockRows], ranks[kMaxBlockRows];
  int longest = 0;
  for (int row = 0; row < rows; ++row) {
    const uint32_t length = lane_counts_[used_lanes_[row]];
    lengths[row] = uint16_t(std::min<uint32_t>(length / kSliceRows, kMaxRowEdges));
    longest = std::max<int>(longest, lengths[row]);
  }
  int32_t starts[kMaxRowEdges + 1];
  std::fill_n(starts, longest + 1, 0);
  for (int row = 0; row < rows; ++row) ranks[row] = uint16_t(starts[lengths[row]]++);
  for (int start = 0; longest > 0; --longest) {
    start += std::exchange(starts[longest], start);
  }
  in_batches(
      0, rows,
      [&](int64_t row) {
        return std::pair(starts[lengths[row]] + ranks[row], used_lanes_[row]);
      },
      [&](int64_t, auto place) { sorted_lanes_[place.first] = place.second; });
  // A lane that no edge has pads the last slice.
  std::fill_n(sorted_lanes_ + rows, kSliceRows, kMaxBlockRows);
  return rows;
}

// Gives each row its place among the entries, and leaves the counts at zero.
template <typename T>
void TileReader<T>::add_slices(int rows) {
  const int known = tile_.slices, slices = int(divide_up(rows, kSliceRows));
  tile_.slices += slices;
  int32_t* __restrict lengths = lengths_.reserve(tile_.slices, known) + known;
  uint16_t* __restrict owners =
      owners_.reserve(tile_.slices * kSliceRows, known * kSliceRows) +
      known * kSliceRows;
  int entries = tile_.entries;
  const uint16_t* lanes = sorted_lanes_;
  for (int slice = 0; slice < slices; ++slice) {
    int longest = 0;
    for (int row = 0; row < kSliceRows; ++row) {
      const int lane = *lanes++;
      longest = std::max(longest, std::exchange(lane_counts_[lane], 0));
      lane_starts_[lane] = entries + row;
      *owners++ = lane_owners_[lane];
    }
    lengths[slice] = longest / kSliceRows;
    entries += longest;
  }
  tile_.entries = entries;
}

template class TileReader<float>;
template class TileReader<double>;

}  // namespace keras_gdl::cpu
