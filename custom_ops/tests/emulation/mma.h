// The warp matrix functions, for 16 by 16 sums in float, on shared memory.
//
// A fragment shows no elements, so no caller can depend on their layout. Each function
// enforces CUDA's rules: all 32 lanes call it with the same arguments, every row or
// column begins on a multiple of 32 bytes, and the GPU has the type.

#ifndef KERAS_GDL_TESTS_EMULATION_MMA_H_
#define KERAS_GDL_TESTS_EMULATION_MMA_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <type_traits>

namespace emulation {

enum class Element { kFloat, kTf32, kFloat16, kBfloat16 };

// What a tensor core sees of a float that nobody rounded.
float truncate_to_tf32(float value);

// A lane's part of a matrix. It starts as NaN.
class Share {
  friend struct Shares;
  float values_[8] = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
};

struct Transfer {
  Share* share;
  const void* memory;
  unsigned stride;
  Element element;
  int rows, columns;
  bool is_column_major, is_store;
};

void transfer(Transfer transfer, Site site);
void fill(Share& share, float value);
void multiply_add(Share& d, const Share& a, const Share& b, const Share& c, int depth,
                  Site site);

}  // namespace emulation

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
namespace precision {
struct tf32;
}  // namespace precision
enum layout_t { mem_row_major, mem_col_major };

float __float_to_tf32(float value);

template <typename Use, int m, int n, int k, typename T, typename Layout = void>
struct fragment : emulation::Share {
  static constexpr bool kIsSum = std::is_same_v<Use, accumulator>;
  static constexpr bool kIsTf32 = std::is_same_v<T, precision::tf32>;
  static_assert(m == 16 && n == 16 && kIsSum == std::is_same_v<T, float>);
  static_assert(kIsSum ? k == 8 || k == 16 : k == (kIsTf32 ? 8 : 16));
  static_assert(kIsSum == std::is_void_v<Layout>);

  using Stored = std::conditional_t<kIsTf32, float, T>;
};

template <int k>
using Sum = fragment<accumulator, 16, 16, k, float>;

template <int k>
void fill_fragment(Sum<k>& sum, float value) {
  emulation::fill(sum, value);
}

template <typename Use, int k, typename T, typename Layout>
void load_matrix_sync(fragment<Use, 16, 16, k, T, Layout>& to,
                      const typename fragment<Use, 16, 16, k, T, Layout>::Stored* from,
                      unsigned stride, emulation::Site site = emulation::Site::here()) {
  using emulation::Element;
  static_assert(!std::is_same_v<Use, accumulator>);
  constexpr bool kIsLeft = std::is_same_v<Use, matrix_a>;
  constexpr Element kElement = std::is_same_v<T, __half>          ? Element::kFloat16
                               : std::is_same_v<T, __nv_bfloat16> ? Element::kBfloat16
                                                                  : Element::kTf32;
  emulation::transfer({&to, from, stride, kElement, kIsLeft ? 16 : k, kIsLeft ? k : 16,
                       std::is_same_v<Layout, col_major>, false},
                      site);
}

template <int k>
void store_matrix_sync(float* to, const Sum<k>& from, unsigned stride, layout_t layout,
                       emulation::Site site = emulation::Site::here()) {
  emulation::transfer(
      {const_cast<Sum<k>*>(&from), to, stride, emulation::Element::kFloat, 16, 16,
       layout == mem_col_major, true},
      site);
}

template <int k, typename T, typename LayoutA, typename LayoutB>
void mma_sync(Sum<k>& d, const fragment<matrix_a, 16, 16, k, T, LayoutA>& a,
              const fragment<matrix_b, 16, 16, k, T, LayoutB>& b, const Sum<k>& c,
              emulation::Site site = emulation::Site::here()) {
  emulation::multiply_add(d, a, b, c, k, site);
}

}  // namespace nvcuda::wmma

#endif  // KERAS_GDL_TESTS_EMULATION_MMA_H_
