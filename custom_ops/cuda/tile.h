// A block's product of up to 64 rows by 64 columns, of any depth.
//
// All threads copy 32 of the depth of both factors into shared memory, with zeros past
// the ends. Then each warp multiplies 16 rows. The sums leave through shared memory, so
// nothing here depends on which lane holds which.

#ifndef KERAS_GDL_CUDA_TILE_H_
#define KERAS_GDL_CUDA_TILE_H_

#include "custom_ops/cuda/products.h"

namespace keras_gdl::gpu {

constexpr int kTile = kStrips * kStrip;
constexpr int kDepth = kLanes;
static_assert(kTile == kWarps * kStrip);

struct Extent {
  int rows, columns, depth;
};

// A transposed factor is one that lies so in global memory. It is copied as it lies.
template <typename T, typename Product, bool kTransposesLeft, bool kTransposesRight>
struct Tile {
  using Operand = typename Product::Operand;
  using Left = Factor<Operand, (kTransposesLeft ? kTile : kDepth) + Product::kPadding,
                      kTransposesLeft>;
  using Right = Factor<Operand, (kTransposesRight ? kDepth : kTile) + Product::kPadding,
                       kTransposesRight>;
  using Result = Factor<T, kTile + 8, false>;
  // The lines of a factor are its rows in memory.
  static constexpr int kLeftLines = kTransposesLeft ? kDepth : kTile;
  static constexpr int kRightLines = kTransposesRight ? kTile : kDepth;

  struct Shared {
    int64_t offsets[kLeftLines];
    union {
      struct {
        alignas(32) Operand left[kLeftLines * Left::stride];
        alignas(32) Operand right[kRightLines * Right::stride];
      } factors;
      alignas(32) T result[kTile * Result::stride];
    };
  };

  // Line i of the left factor begins at left + offset_of(i), and of the right one at
  // right + i * stride. Calls store(row, column, sum) for the extent, with its columns
  // rounded up to 4.
  template <typename A, typename OffsetOf, typename B, typename Store>
  __device__ static void multiply(Shared& shared, Extent extent, const A* left,
                                  const OffsetOf& offset_of, const B* right,
                                  int64_t stride, const Store& store) {
    if constexpr (Product::kArchitecture > kCompiledArchitecture) {
      __trap();
    } else {
      const Left a{shared.factors.left};
      const Right b{shared.factors.right};
      const Result c{shared.result};
      const int first_row = this_warp() * kStrip;
      const int strips = int(divide_up(extent.columns, kStrip));
      typename Product::Sums sums;
      for (int first = 0; first < extent.depth; first += kDepth) {
        const int depth = min(kDepth, extent.depth - first), line = this_thread();
        if (kTransposesLeft ? line < depth : first == 0 && line < extent.rows) {
          shared.offsets[line] = offset_of(first + line);
        }
        __syncthreads();
        copy<kLeftLines>(a, extent.rows, depth, [&](int row, int k) {
          return kTransposesLeft ? left[shared.offsets[k] + row]
                                 : left[shared.offsets[row] + first + k];
        });
        copy<kRightLines>(b, depth, extent.columns, [&](int k, int column) {
          return kTransposesRight ? right[column * stride + first + k]
                                  : right[(first + k) * stride + column];
        });
        __syncthreads();
        if (first_row >= extent.rows) continue;
#pragma unroll 1
        for (int k = 0; k < depth; k += Product::kStep) {
          sums.add(a.from(first_row, k), b.from(k, 0), strips);
        }
      }
      __syncthreads();
      if (first_row < extent.rows) sums.store(c.from(first_row, 0), strips);
      __syncthreads();
      const int columns = int(round_up(extent.columns, 4));
      for (int row = this_warp(); row < extent.rows; row += kWarps) {
        for (int column = this_lane(); column < columns; column += kLanes) {
          store(row, column, *c.at(row, column));
        }
      }
    }
  }

 private:
  // The lanes run along a line. Nothing stands between a thread's reads, so their
  // delays overlap.
  template <int kLines, typename Matrix, typename Read>
  __device__ static void copy(const Matrix& to, int rows, int columns,
                              const Read& read) {
    constexpr bool kIsTransposed = Matrix::is_transposed;
    const int lines = kIsTransposed ? columns : rows;
    const int length = kIsTransposed ? rows : columns;
#pragma unroll 1
    for (int place = this_lane(); place < round_up(length, kLanes); place += kLanes) {
      using Value = decltype(read(0, 0));
      Value found[kLines / kWarps];
#pragma unroll
      for (int i = 0; i < kLines / kWarps; ++i) {
        const int line = this_warp() + i * kWarps;
        found[i] = Value(0.0f);
        if (line >= lines || place >= length) continue;
        found[i] = kIsTransposed ? read(place, line) : read(line, place);
      }
#pragma unroll
      for (int i = 0; i < kLines / kWarps; ++i) {
        const int line = this_warp() + i * kWarps;
        to.values[line * Matrix::stride + place] = Product::round(found[i]);
      }
    }
  }
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_TILE_H_
