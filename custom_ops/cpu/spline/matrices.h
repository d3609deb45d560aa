// Weights as the products read them: in pieces that fit the first-level cache.

#ifndef KERAS_GDL_CPU_SPLINE_MATRICES_H_
#define KERAS_GDL_CPU_SPLINE_MATRICES_H_

#include <algorithm>
#include <array>
#include <numeric>

#include "custom_ops/cpu/jobs.h"
#include "custom_ops/cpu/spline/microkernels.h"
#include "custom_ops/cpu/spline/used_points.h"

namespace keras_gdl::cpu {

// The panel that starts at `first`, in a range that ends at `last`.
template <typename T>
Range panel_at(int first, int last) {
  return {first, std::min(last, first + kPanel<T>)};
}

// Dense products take long rows so many at a time, and meanwhile fetch the next.
constexpr int kStreamedRows = 24;

// The order of rows that follow one another.
inline const uint16_t* in_order() {
  static const auto order = [] {
    std::array<uint16_t, kMaxBlockRows> numbers;
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
  }();
  return order.data();
}

// A stack of matrices [depth, columns], or of their transposes [columns, depth].
template <typename T>
class Matrices {
 public:
  Matrices() = default;
  Matrices(const T* values, int count, int depth, int columns, bool transposed = false)
      : values_(values),
        count_(count),
        depth_(depth),
        columns_(columns),
        transposed_(transposed) {
    const bool is_one_panel = columns <= kPanel<T> && columns % kLine<T> == 0;
    if (is_one_panel && !transposed) packed_ = values;
  }

  explicit operator bool() const { return values_; }
  int depth() const { return depth_; }
  int columns() const { return columns_; }

  // Without this, a piece is packed whenever it is used.
  void pack(const Threads& threads) { pack(threads, {count_}); }

  // No other matrix may be read after this.
  void pack(const Threads& threads, const UsedPoints& used) {
    if (packed_ || !values_) return;
    used_ = used;
    T* packed = storage_.reserve(int64_t(used.count) * depth_ * padded<T>(columns_));
    const int64_t bands = divide_up(depth_, kPanel<T>), all = used.count * bands;
    const int64_t in_job = divide_up(1 << 10, padded<T>(std::max(1, columns_)));
    run_jobs(threads, divide_up(all, in_job), [&] {
      return [&](int64_t job) {
        for (int64_t at = job * in_job; at < std::min(all, (job + 1) * in_job); ++at) {
          const int matrix = used.point(int(at / bands)),
                    row = int(at % bands) * kPanel<T>;
          for (int column = 0; column < columns_; column += kPanel<T>) {
            microkernels<T>().pack(stored(matrix, row, column), transposed_,
                                   packed + offset(matrix, row, column));
          }
        }
      };
    });
    packed_ = packed;
  }

  // The piece that starts at a row and a column, both multiples of kPanel.
  Piece<const T> piece(int matrix, int row, int column, T* scratch) const {
    if (packed_) return in_memory(matrix, row, column);
    microkernels<T>().pack(stored(matrix, row, column), transposed_, scratch);
    return packed_piece(scratch, row, column);
  }

  // What `piece` will read.
  Piece<const T> in_memory(int matrix, int row, int column) const {
    return packed_ ? packed_piece(packed_ + offset(matrix, row, column), row, column)
                   : stored(matrix, row, column);
  }

 private:
  Piece<const T> packed_piece(const T* first, int row, int column) const {
    const int columns = panel_at<T>(column, columns_).size();
    return {first, padded<T>(columns), panel_at<T>(row, depth_).size(), columns};
  }

  int64_t offset(int matrix, int row, int column) const {
    return (int64_t(used_.rank(matrix)) * depth_ + row) * padded<T>(columns_) +
           column * panel_at<T>(row, depth_).size();
  }

  Piece<const T> stored(int64_t matrix, int row, int column) const {
    const int rows = panel_at<T>(row, depth_).size();
    const int columns = panel_at<T>(column, columns_).size();
    if (transposed_) {
      return {values_ + (matrix * columns_ + column) * depth_ + row, depth_, columns,
              rows};
    }
    return {values_ + (matrix * depth_ + row) * columns_ + column, columns_, rows,
            columns};
  }

  const T* values_ = nullptr;
  int count_ = 0, depth_ = 0, columns_ = 0;
  bool transposed_ = false;
  const T* packed_ = nullptr;
  UsedPoints used_;  // Those that are packed.
  Buffer<T> storage_;
};

// One of a stack, and the one that will be used after it, or -1.
template <typename T>
struct Matrix {
  const Matrices<T>& stack;
  int index;
  int next = -1;
};

// One thread's panel, and its products with a matrix.
template <typename T>
class Multiplier {
 public:
  Multiplier() : piece_(kPanel<T> * kPanel<T>) {}

  // The products run over whole slices, so there are rows past the last.
  T* panel(int rows) {
    const int64_t size = round_up(rows, 2 * kSliceRows) * kPanel<T>;
    if (size > size_) panel_.zeros(size_ = size);
    return panel_.data();
  }

  // sums[r] += panel[r] @ matrix[row : row + kPanel, columns]
  void add_panel(const T* panel, int rows, const Matrix<T>& matrix, int row,
                 Range columns, Rows<T> sums) {
    const Matrices<T>& stack = matrix.stack;
    for (int column = columns.first; column < columns.last; column += kPanel<T>) {
      Piece<const T> next{};
      if (column + kPanel<T> < columns.last) {
        next = stack.in_memory(matrix.index, row, column + kPanel<T>);
      } else if (row + kPanel<T> < stack.depth()) {
        next = stack.in_memory(matrix.index, row + kPanel<T>, columns.first);
      } else if (matrix.next >= 0) {
        next = stack.in_memory(matrix.next, 0, columns.first);
      }
      if (next.stride <= kPanel<T>) next = stretch(next.first, next.rows * next.stride);
      products.multiply(
          panel, rows, stack.piece(matrix.index, row, column, piece_.data()),
          sums.from_column(column - columns.first), ahead.rows > 0 ? ahead : next);
    }
  }

  // sums[r] += left[r] @ matrix[:, columns]
  void add_rows(Rows<const T> left, int rows, const Matrix<T>& matrix, Range columns,
                Rows<T> sums) {
    const int depth = matrix.stack.depth();
    for (int row = 0; row < depth; row += kPanel<T>) {
      microkernels<T>().copy(left, rows, panel_at<T>(row, depth), panel(rows));
      add_panel(panel(rows), rows, matrix, row, columns, sums);
    }
  }

  const Products<T> products = microkernels<T>().products;
  // What the next products fetch in place of the weights, which must be in the cache.
  Piece<const T> ahead{};

 private:
  Buffer<T> panel_, piece_;
  int64_t size_ = 0;
};

// Cuts a layer's channels into bands of whole panels: narrow enough for the cache, and
// enough of them to give the threads work. No sum depends on where the cuts are.
template <typename T>
class Bands {
 public:
  Bands(int channels, int wanted, int most_panels = 4) : channels_(channels) {
    panels_ = int(divide_up(channels, kPanel<T>));
    count_ = int(divide_up(panels_, most_panels));
    count_ = std::max(1, std::min(panels_, std::max(count_, wanted)));
  }

  int count() const { return count_; }
  // Of scratch rows. A multiple of 4,096 bytes would put them all in one cache set.
  int stride() const {
    const int widest = int(divide_up(panels_, count_)) * kPanel<T>;
    return widest > kPanel<T> ? widest + kLine<T> : padded<T>(channels_);
  }

  Range operator[](int64_t band) const {
    const int last = int((band + 1) * panels_ / count_) * kPanel<T>;
    return {int(band * panels_ / count_) * kPanel<T>, std::min(channels_, last)};
  }

 private:
  int channels_, panels_, count_;
};

// Into how many parts each of `jobs` jobs must be cut, for the threads to share them
// well.
inline int parts_for(const Threads& threads, int64_t jobs) {
  return threads.count > 1
             ? int(divide_up(2 * threads.count, std::max<int64_t>(1, jobs)))
             : 1;
}

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_MATRICES_H_
