#include "custom_ops/cpu/spline/microkernels.h"

#ifdef KERAS_GDL_HAS_BFLOAT16

// Only the intrinsics use this extension, so no inline function comes to need it.
#pragma GCC target("avx512bf16")
#include <immintrin.h>

#include "custom_ops/cpu/spline/bfloat16_products.h"

namespace keras_gdl::cpu {
namespace {

struct Avx512Bf16 {
  static Pairs round(Floats low, Floats high) {
    return Pairs(_mm512_cvtne2ps_pbh(high, low));
  }

  static Floats add_products(Floats sums, Pairs a, Pairs b) {
    return _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b));
  }
};

}  // namespace

constexpr Products<float> kAvx512Bf16 = kBfloat16Products<Avx512Bf16>;

}  // namespace keras_gdl::cpu

#endif
