// Splits rows between threads, and sorts rows into groups.

#ifndef KERAS_GDL_CPU_RANGES_H_
#define KERAS_GDL_CPU_RANGES_H_

#include <algorithm>
#include <numeric>

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/jobs.h"

namespace keras_gdl::graph {

// Calls `work(begin, end)` for ranges that cover [0, rows). `cost` is about the number
// of simple steps for all rows. A job has enough of them to be worth waking a thread.
template <typename Work>
void for_ranges(const cpu::Threads& threads, int64_t rows, int64_t cost,
                const Work& work) {
  constexpr int64_t kJobCost = 1 << 17;
  const int64_t jobs = std::min(rows, cost / kJobCost);
  if (jobs < 2 || threads.count < 2) return work(int64_t(0), rows);
  cpu::run_jobs(threads, jobs, [&] {
    return [&](int64_t job) { work(rows * job / jobs, rows * (job + 1) / jobs); };
  });
}

// The rows of each group, in ascending order.
class Members {
 public:
  Members(Span<int64_t> group_of, int64_t groups)
      : starts_(groups + 2), rows_(group_of.size) {
    const int64_t rows = group_of.size;
    for (int64_t row = 0; row < rows; ++row) ++starts_[group_of[row] + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (int64_t row = 0; row < rows; ++row) {
      rows_[starts_[group_of[row] + 1]++] = int32_t(row);
    }
  }

  using Rows = Span<int32_t>;

  Rows operator[](int64_t group) const {
    return {rows_.data() + starts_[group], starts_[group + 1] - starts_[group]};
  }

 private:
  std::vector<int32_t> starts_, rows_;
};

}  // namespace keras_gdl::graph

#endif  // KERAS_GDL_CPU_RANGES_H_
