// A block's product of up to 64 rows by 64 columns, of any depth.
//
// All threads copy 32 of the depth of both factors into shared memory, with zeros past
// the ends. Then each warp multiplies 16 rows, while the next 32 are on their way into
// its registers. The sums leave through shared memory, so nothing here depends on which
// lane holds which.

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
      Staged<A, Left, kLeftLines> lefts;
      Staged<B, Right, kRightLines> rights;
      for (int first = -kDepth; first < extent.depth; first += kDepth) {
        const int next = first + kDepth, line = this_thread();
        const int coming = min(kDepth, extent.depth - next);
        if (first >= 0) {
          lefts.put(a);
          rights.put(b);
        }
        if (kTransposesLeft ? line < coming : next == 0 && line < extent.rows) {
          shared.offsets[line] = offset_of(next + line);
        }
        __syncthreads();
        if (coming > 0) {
          lefts.fetch(extent.rows, coming, [&](int row, int k) {
            return kTransposesLeft ? left[shared.offsets[k] + row]
                                   : left[shared.offsets[row] + next + k];
          });
          rights.fetch(coming, extent.columns, [&](int k, int column) {
            return kTransposesRight ? right[column * stride + next + k]
                                    : right[(next + k) * stride + column];
          });
        }
        if (first >= 0 && first_row < extent.rows) {
#pragma unroll 1
          for (int k = 0; k < min(kDepth, extent.depth - first); k += Product::kStep) {
            sums.add(a.from(first_row, k), b.from(k, 0), strips);
          }
        }
        __syncthreads();
      }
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
  // A thread's share of a factor. The lanes run along a line, and nothing stands
  // between a thread's reads, so their delays overlap.
  template <typename Value, typename Matrix, int kLines>
  struct Staged {
    static constexpr int kCount = kTile * kDepth / kThreads, kEach = kLines / kWarps;
    Value values[kCount];

    __device__ static int line(int i) { return this_warp() + i % kEach * kWarps; }
    __device__ static int place(int i) { return this_lane() + i / kEach * kLanes; }

    template <typename Read>
    __device__ void fetch(int rows, int columns, const Read& read) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int row = Matrix::is_transposed ? place(i) : line(i);
        const int column = Matrix::is_transposed ? line(i) : place(i);
        values[i] = Value(0.0f);
        if (row < rows && column < columns) values[i] = read(row, column);
      }
    }

    __device__ void put(const Matrix& to) const {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        to.values[line(i) * Matrix::stride + place(i)] = Product::round(values[i]);
      }
    }
  };
};

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_TILE_H_
