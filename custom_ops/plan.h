// The plan: what a pass needs to know of the edges and their coordinates.
//
// A plan is ordered by one end of the edges, their *owner*. The other is the
// *neighbour*. Consecutive owners form a *bucket*, and a bucket's edges one *tile*, or
// several if they are many. On the CPU, a narrow or depthwise layer takes *lists* in
// place of tiles: each owner's edges, one after the other. A tile is stored as its
// edges' records and, room permitting, in expanded form:
//
//   block  One for each control point that the tile uses: a list of rows.
//   row    One owner's entries at that control point. A hub has several such rows.
//   entry  A weight, and the *slot* of its edge in the tile.
//
// A block's rows are sorted by length and grouped into *slices* of six. A slice's rows
// are padded to its longest and interleaved, as in the sliced ELLPACK format. Padding
// has the slot one past the last edge. That must lead to zeros, since its weight of 0
// would not silence a NaN.

#ifndef KERAS_GDL_PLAN_H_
#define KERAS_GDL_PLAN_H_

#include <cstdint>

#include "custom_ops/convolution.h"

namespace keras_gdl {

constexpr int kSliceRows = 6;

constexpr int kMaxBucketOwners = 512;
constexpr int kMaxTileEdges = 1 << 13;
constexpr int kMaxTileEntries = 1 << 17;
// One long row would pad the other five of its slice.
constexpr int kMaxRowEdges = 128;
constexpr int kMaxBlockRows = kMaxBucketOwners + kMaxTileEdges / kMaxRowEdges;
static_assert(kMaxBlockRows % (2 * kSliceRows) == 0);

// Followed by the edge's coordinates.
struct alignas(4) EdgeRecord {
  int32_t owner;
  int32_t neighbour;
  int32_t index;  // Its row in `edges`.
};

struct BlockHeader {
  int32_t point;
  int32_t rows;
  int32_t first_slice;
  int32_t first_entry;
  int32_t slots_so_far;  // This block and those before it use no higher slot.
};

struct TileSizes {
  int32_t edges, blocks, slices, entries;
};

template <typename T>
struct Block {
  int rows;
  const uint16_t* owners;  // Of each row, counted within the bucket.
  const int32_t* lengths;  // Of each slice.
  const T* weights;
  const uint16_t* slots;
};

template <typename T>
struct Tile : TileSizes {
  const T* weights;            // [entries]
  const int32_t* neighbours;   // [edges], by slot
  const int32_t* indices;      // [edges], by slot
  const BlockHeader* headers;  // [blocks], by ascending control point
  const int32_t* lengths;      // [slices]
  const uint16_t* owners;      // [slices * kSliceRows]
  const uint16_t* slots;       // [entries]

  Block<T> block(int index) const {
    const BlockHeader& at = headers[index];
    return {at.rows, owners + at.first_slice * kSliceRows, lengths + at.first_slice,
            weights + at.first_entry, slots + at.first_entry};
  }

  // The control point of a block, or -1 past the last.
  int point(int index) const { return index < blocks ? headers[index].point : -1; }

  // Calls visit(array, its size) in the order in which they are stored.
  template <typename Visit>
  void for_each_array(const Visit& visit) {
    visit(weights, entries);
    visit(neighbours, edges);
    visit(indices, edges);
    visit(headers, blocks);
    visit(lengths, slices);
    visit(owners, slices * kSliceRows);
    visit(slots, entries);
  }
};

}  // namespace keras_gdl

#endif  // KERAS_GDL_PLAN_H_
