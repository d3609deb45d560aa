// Keeps a long sum accurate.
//
// Each addition to a float32 sum is rounded to that sum's last place, so the error
// grows with the number of terms: a million times 0.1 comes out 1% too large. The
// kernels therefore add only short runs in the data's type, and the runs in double.

#ifndef KERAS_GDL_CPU_LONG_SUMS_H_
#define KERAS_GDL_CPU_LONG_SUMS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace keras_gdl::cpu {

// The most terms in a run.
constexpr int64_t kShortSum = 64;

class LongSums {
 public:
  // Ends a run: moves its sums here, to the places from `at` on, and leaves zeros.
  template <typename T>
  void take(T* sums, int64_t count, int64_t at = 0) {
    if (int64_t(totals_.size()) < at + count) totals_.resize(at + count);
    for (int64_t index = 0; index < count; ++index) totals_[at + index] += sums[index];
    std::fill_n(sums, count, T(0));
  }

  // Ends the last run: adds what was taken to its sums, and forgets it.
  template <typename T>
  void give(T* sums, int64_t count, int64_t at = 0) {
    count = std::min(count, int64_t(totals_.size()) - at);
    for (int64_t index = 0; index < count; ++index) {
      sums[index] = T(totals_[at + index] + sums[index]);
      totals_[at + index] = 0;
    }
  }

  // Calls `add(first, last)` for runs that cover `terms` terms. It adds to `sums`.
  template <typename T, typename Add>
  void in_runs(int64_t terms, int64_t run, T* sums, int64_t count, const Add& add) {
    for (int64_t first = 0; first < terms; first += run) {
      if (first) take(sums, count);
      add(first, std::min(terms, first + run));
    }
    if (terms > run) give(sums, count);
  }

 private:
  std::vector<double> totals_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_LONG_SUMS_H_
