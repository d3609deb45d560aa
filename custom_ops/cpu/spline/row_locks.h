// Guards the rows of max aggregation, each for the moment that one message takes.

#ifndef KERAS_GDL_CPU_SPLINE_ROW_LOCKS_H_
#define KERAS_GDL_CPU_SPLINE_ROW_LOCKS_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

class RowLocks {
 public:
  explicit RowLocks(const Threads& threads) : locks_(16 * threads.count + 1) {}

  template <typename Action>
  void with(int64_t row, const Action& action) {
    std::atomic<bool>& held = locks_[uint32_t(row) % locks_.size()].held;
    while (held.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    action();
    held.store(false, std::memory_order_release);
  }

 private:
  struct alignas(64) Lock {
    std::atomic<bool> held{false};
  };
  std::vector<Lock> locks_;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_ROW_LOCKS_H_
