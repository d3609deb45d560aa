// A hint to the system about large arrays.

#ifndef KERAS_GDL_CPU_PAGES_H_
#define KERAS_GDL_CPU_PAGES_H_

#include <sys/mman.h>

#include <cstdint>

namespace keras_gdl::cpu {

// Large arrays come fresh from the system at every call, and taking their pages one by
// one would cost as much as filling them many times.
inline void prefer_huge_pages([[maybe_unused]] void* data,
                              [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePage = 2 << 20;
  if (bytes < 2 * kHugePage) return;
  const int64_t skipped = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
#endif
}

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_PAGES_H_
