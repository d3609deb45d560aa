// The two instructions of AVX512_BF16 that the products use, lane by lane.

#ifndef KERAS_GDL_TESTS_BFLOAT16_MACHINE_H_
#define KERAS_GDL_TESTS_BFLOAT16_MACHINE_H_

#include "custom_ops/cpu/spline/bfloat16_products.h"
#include "custom_ops/tests/plain.h"

namespace keras_gdl::cpu {
namespace {

struct ScalarMachine {
  [[gnu::noinline]] static Pairs round(Floats low, Floats high) {
    uint16_t halves[2 * kWide];
    for (int lane = 0; lane < 2 * kWide; ++lane) {
      const float value =
          tests::round_to_bits((lane < kWide ? low : high)[lane % kWide], 8);
      halves[lane] = load_as<uint32_t>(&value) >> 16;
    }
    return load_as<Pairs>(halves);
  }

  [[gnu::noinline]] static Floats add_products(Floats sums, Pairs a, Pairs b) {
    const auto value = [](uint32_t bits) { return load_as<float>(&bits); };
    for (int lane = 0; lane < kWide; ++lane) {
      sums[lane] += value(a[lane] & 0xFFFF0000) * value(b[lane] & 0xFFFF0000);
      sums[lane] += value(a[lane] << 16) * value(b[lane] << 16);
    }
    return sums;
  }
};

}  // namespace
}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_TESTS_BFLOAT16_MACHINE_H_
