#include "custom_ops/cpu/bfloat16.h"

#include "custom_ops/cpu/lanes.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::cpu {

void convert_bfloat16(const uint16_t* from, int64_t size, float* to,
                      const Threads& threads) {
  graph::for_ranges(threads, size, size, [=](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at)
      graph::store(to + at, uint32_t(from[at]) << 16);
  });
}

void convert_bfloat16(const float* from, int64_t size, uint16_t* to,
                      const Threads& threads) {
  graph::for_ranges(threads, size, size, [=](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      const auto bits = graph::load<uint32_t>(from + at);
      const bool is_nan = int32_t(bits & 0x7FFFFFFF) > 0x7F800000;
      to[at] = (is_nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    }
  });
}

}  // namespace keras_gdl::cpu
