// Scratch arrays, and the arithmetic of their sizes.

#ifndef KERAS_GDL_CPU_SPLINE_MEMORY_H_
#define KERAS_GDL_CPU_SPLINE_MEMORY_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>

#include "custom_ops/cpu/pages.h"
#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

constexpr int64_t divide_up(int64_t value, int64_t by) { return (value + by - 1) / by; }
constexpr int64_t round_up(int64_t value, int64_t to) {
  return divide_up(value, to) * to;
}

// How many values fill a cache line, which is also the widest vector.
template <typename T>
constexpr int kLine = 64 / sizeof(T);

template <typename T>
constexpr int padded(int channels) {
  return int(round_up(channels, kLine<T>));
}

// The integers from `first` up to, but without, `last`.
struct Range {
  int first, last;

  int size() const { return last - first; }
};

// An uninitialised array that starts on a cache line.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) { reserve(size); }

  // Makes room for `size` values, of which the first `kept` stay as they are.
  T* reserve(int64_t size, int64_t kept = 0) {
    if (size <= capacity_) return data();
    const int64_t capacity = std::max(size, 2 * capacity_);
    Pointer larger(static_cast<T*>(::operator new(capacity * sizeof(T), kAlignment)),
                   Free{true});
    prefer_huge_pages(larger.get(), capacity * sizeof(T));
    std::copy_n(data(), kept, larger.get());
    data_ = std::move(larger);
    capacity_ = capacity;
    return data();
  }

  // As `reserve`, for one large array of a call.
  T* borrow(int64_t size, const Threads& threads) {
    if (!threads.lend || size == 0) return reserve(size);
    data_ = Pointer(static_cast<T*>(threads.lend(size * sizeof(T))), Free{false});
    prefer_huge_pages(data(), size * sizeof(T));
    capacity_ = size;
    return data();
  }

  T* zeros(int64_t size) {
    std::fill_n(reserve(size), size, T());
    return data();
  }

  T* data() const { return data_.get(); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    bool is_owned;
    void operator()(T* data) const {
      if (is_owned) ::operator delete(data, kAlignment);
    }
  };
  using Pointer = std::unique_ptr<T, Free>;

  Pointer data_{nullptr, Free{false}};
  int64_t capacity_ = 0;
};

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_MEMORY_H_
