// The ways in which a warp multiplies 16 rows by up to 64 columns in shared memory.
//
// A product names the `Operand` that its factors are rounded to, and has `Sums`, which
// stay in registers. Those add kStep of the depth at a time, for as many *strips* of 16
// columns as are in use. All lanes must call them together, with the same arguments.

#ifndef KERAS_GDL_CUDA_PRODUCTS_H_
#define KERAS_GDL_CUDA_PRODUCTS_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <type_traits>

#include "custom_ops/cuda/launch.h"

namespace keras_gdl::gpu {

constexpr int kStrip = 16;
constexpr int kStrips = 4;

// A matrix in shared memory.
template <typename Value, int kStride, bool kIsTransposed>
struct Factor {
  static constexpr int stride = kStride;
  static constexpr bool is_transposed = kIsTransposed;

  Value* values;

  __device__ Value* at(int row, int column) const {
    return values + (kIsTransposed ? column * kStride + row : row * kStride + column);
  }
  __device__ Factor from(int row, int column) const { return {at(row, column)}; }
};

// A lane has every fourth row and every eighth column.
template <typename T>
struct ScalarProduct {
  using Operand = T;
  static constexpr int kArchitecture = 0, kStep = 4, kPadding = 16 / sizeof(T);

  template <typename Value>
  __device__ static T round(Value value) {
    return T(value);
  }

  struct Sums {
    T sums[kStrips][2][4] = {};

    template <typename A, typename B>
    __device__ void add(const A& a, const B& b, int strips) {
      const int row = this_lane() / 8, column = this_lane() % 8;
#pragma unroll
      for (int k = 0; k < kStep; ++k) {
        T left[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) left[i] = *a.at(row + 4 * i, k);
#pragma unroll
        for (int j = 0; j < 2 * kStrips; ++j) {
          if (j / 2 >= strips) break;
          const T right = *b.at(k, column + 8 * j);
#pragma unroll
          for (int i = 0; i < 4; ++i) sums[j / 2][j % 2][i] += left[i] * right;
        }
      }
    }

    template <typename C>
    __device__ void store(const C& c, int strips) const {
      const int row = this_lane() / 8, column = this_lane() % 8;
#pragma unroll
      for (int j = 0; j < 2 * kStrips; ++j) {
        if (j / 2 >= strips) break;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          *c.at(row + 4 * i, column + 8 * j) = sums[j / 2][j % 2][i];
        }
      }
    }
  };
};

namespace wmma = nvcuda::wmma;

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
constexpr int kCompiledArchitecture = 70;
struct Tf32;
__device__ inline float to_tf32(float value) { return value; }
#else
constexpr int kCompiledArchitecture = 80;
using Tf32 = wmma::precision::tf32;
__device__ inline float to_tf32(float value) { return wmma::__float_to_tf32(value); }
#endif

// For X = float, that is TF32. The padding keeps every row of a fragment on a multiple
// of 32 bytes, which PTX asks for where the C++ guide is content with 16.
template <typename X>
struct TensorProduct {
  using Operand = X;
  static constexpr bool kIsTf32 = std::is_same_v<X, float>;
  static constexpr int kArchitecture = std::is_same_v<X, __half> ? 70 : 80;
  static constexpr int kStep = kIsTf32 ? 8 : 16, kPadding = 32 / sizeof(X);

  template <typename Value>
  __device__ static X round(Value value) {
    if constexpr (kIsTf32) {
      return to_tf32(value);
    } else {
      return X(value);
    }
  }

  template <typename Use, typename Matrix>
  using Fragment = wmma::fragment<
      Use, kStrip, kStrip, kStep, std::conditional_t<kIsTf32, Tf32, X>,
      std::conditional_t<Matrix::is_transposed, wmma::col_major, wmma::row_major>>;

  struct Sums {
    wmma::fragment<wmma::accumulator, kStrip, kStrip, kStep, float> sums[kStrips];

    __device__ Sums() {
#pragma unroll
      for (int j = 0; j < kStrips; ++j) wmma::fill_fragment(sums[j], 0.0f);
    }

    template <typename A, typename B>
    __device__ void add(const A& a, const B& b, int strips) {
      Fragment<wmma::matrix_a, A> left;
      wmma::load_matrix_sync(left, a.values, A::stride);
#pragma unroll
      for (int j = 0; j < kStrips; ++j) {
        if (j >= strips) break;
        Fragment<wmma::matrix_b, B> right;
        wmma::load_matrix_sync(right, b.at(0, j * kStrip), B::stride);
        wmma::mma_sync(sums[j], left, right, sums[j]);
      }
    }

    template <typename C>
    __device__ void store(const C& c, int strips) const {
#pragma unroll
      for (int j = 0; j < kStrips; ++j) {
        if (j >= strips) break;
        wmma::store_matrix_sync(c.at(0, j * kStrip), sums[j], C::stride,
                                wmma::mem_row_major);
      }
    }
  };
};

struct Nothing {
  struct Shared {};
  __device__ void operator()(int64_t, Shared&) const {}
};

// That of the code which the current GPU runs, which may be older than the GPU: 80 for
// compute capability 8.0.
inline int loaded_architecture() {
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, run<Nothing>));
  return attributes.ptxVersion;
}

// Calls visit(a product of the chosen kind).
template <typename T, typename X, typename Visit>
void with_product(Product choice, const Visit& visit) {
  if constexpr (std::is_same_v<T, float>) {
    if (choice == Product::kTensorCores &&
        loaded_architecture() >= TensorProduct<X>::kArchitecture) {
      return visit(TensorProduct<X>());
    }
  }
  visit(ScalarProduct<T>());
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_PRODUCTS_H_
