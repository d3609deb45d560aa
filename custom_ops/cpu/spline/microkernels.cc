// The microkernels that every processor runs, and the choice among the widths.

#include "custom_ops/cpu/spline/vector_kernels.h"

namespace keras_gdl::cpu {

const std::vector<const VectorWidth*>& vector_widths() {
  static constexpr VectorWidth kBaseline = this_width("baseline");
  static const std::vector<const VectorWidth*> widths = [] {
    std::vector<const VectorWidth*> runnable{&kBaseline};
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
      return runnable;
    runnable.insert(runnable.begin(), &kAvx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
      runnable.insert(runnable.begin(), &kAvx512);
    }
#endif
    return runnable;
  }();
  return widths;
}

const VectorWidth*& chosen_width() {
  static const VectorWidth* chosen = vector_widths().front();
  return chosen;
}

}  // namespace keras_gdl::cpu
