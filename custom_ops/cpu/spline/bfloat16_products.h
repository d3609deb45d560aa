// The two matrix products with factors in bfloat16 and sums in float32.
//
// They take what those of microkernels.h take, and round it on the way. One instruction
// multiplies two neighbouring factors by two others, and adds both products to a lane.
// `Machine` has that instruction, and the one that rounds, for a test to stand in for:
//
//   Pairs round(Floats low, Floats high);       // 32 values, in this order.
//   Floats add_products(Floats sums, Pairs a, Pairs b);

#ifndef KERAS_GDL_CPU_SPLINE_BFLOAT16_PRODUCTS_H_
#define KERAS_GDL_CPU_SPLINE_BFLOAT16_PRODUCTS_H_

#include "custom_ops/cpu/lanes.h"
#include "custom_ops/cpu/spline/vector_products.h"

namespace keras_gdl::cpu {
namespace {

constexpr int kWide = 16;
using Floats = graph::Lanes<float, kWide>;
using Pairs = graph::Lanes<uint32_t, kWide>;

template <typename Machine>
class Bfloat16Products {
 public:
  static void multiply(const float* panel, int rows, Piece<const float> weights,
                       Rows<float> sums, Piece<const float>& ahead) {
    const int depth = weights.rows, steps = int(divide_up(depth, 2));
    const int vectors = int(divide_up(weights.columns, kWide));
    Pairs right[kPanel<float> / 2][kMostVectors];
    interleave_rows([&](int k) { return weights.first + k * weights.stride; }, depth,
                    vectors * kWide, right);
    for (int first = 0; first < rows; first += kSliceRows) {
      Pairs left[kSliceRows][2];
      for (int r = 0; r < kSliceRows; ++r, panel += kPanel<float>) {
        for (int c = 0; c < depth; c += 2 * kWide) {
          left[r][c / (2 * kWide)] = Machine::round(
              some(panel + c, depth - c), some(panel + c + kWide, depth - c - kWide));
        }
      }
      add<2 * kWide, 1>(
          left, right, steps, vectors, ahead, [&](int r, int c, Floats x) {
            if (first + r >= rows) return;
            float* to = sums.first + sums.order[first + r] * sums.stride + c;
            store_as(to, load_as<Floats>(to) + x);
          });
    }
  }

  static void correlate(Rows<const float> left, const float* panel, int rows,
                        Piece<float> to, bool adds, Piece<const float>& ahead) {
    // So many rows of both factors stay in the first-level cache, and so many columns
    // of the left one make whole slices.
    constexpr int kDepth = 128, kBand = 3 * kWide;
    Pairs columns[kDepth / 2][kMostVectors], right[kDepth / 2][kMostVectors];
    const int vectors = int(divide_up(to.columns, kWide));
    for (int first = 0; first < rows; first += kDepth, adds = true) {
      const int depth = std::min(kDepth, rows - first);
      interleave_rows([&](int k) { return panel + (first + k) * kPanel<float>; }, depth,
                      vectors * kWide, right);
      for (int band = 0; band < to.rows; band += kBand) {
        const int height = std::min(kBand, to.rows - band);
        interleave_rows(
            [&](int k) {
              return left.first + left.order[first + k] * left.stride + band;
            },
            depth, height, columns, int(round_up(height, kSliceRows)));
        for (int top = 0; top < height; top += kSliceRows) {
          const auto write = [&](int r, int c, Floats x) {
            if (top + r >= height) return;
            float* at = to.first + (band + top + r) * to.stride + c;
            if (adds) x += some(at, to.columns - c);
            if (to.columns - c >= kWide) return store_as(at, x);
            std::memcpy(at, &x, (to.columns - c) * sizeof(float));
          };
          add<1, kMostVectors * kWide>(reinterpret_cast<const char*>(columns) + 4 * top,
                                       right, int(divide_up(depth, 2)), vectors, ahead,
                                       write);
        }
      }
    }
  }

 private:
  static constexpr int kMostVectors = kPanel<float> / kWide;
  using Row = Pairs[kMostVectors];

  // Zeros past the count, as a stale NaN would spoil its pair.
  static Floats some(const float* from, int count) {
    if (count >= kWide) return load_as<Floats>(from);
    Floats values{};
    if (count > 0) std::memcpy(&values, from, count * sizeof(float));
    return values;
  }

  // A pair takes one value from each of two rows. At least `filled` columns are
  // written.
  template <typename RowAt>
  static void interleave_rows(const RowAt& row_at, int rows, int columns, Row* to,
                              int filled = 0) {
    using Halves = graph::Lanes<uint16_t, 2 * kWide>;
    for (int k = 0; k < rows; k += 2) {
      const float *low = row_at(k), *high = k + 1 < rows ? row_at(k + 1) : low;
      for (int c = 0; c < std::max(columns, filled); c += kWide) {
        const auto both =
            Halves(Machine::round(some(low + c, columns - c),
                                  some(high + c, k + 1 < rows ? columns - c : 0)));
        to[k / 2][c / kWide] =
            Pairs(in_turns(both, std::make_integer_sequence<int, 2 * kWide>()));
      }
    }
  }

  template <typename Halves, int... Lane>
  static Halves in_turns(Halves both, std::integer_sequence<int, Lane...>) {
#ifdef __clang__
    return __builtin_shufflevector(both, both, (Lane / 2 + Lane % 2 * kWide)...);
#else
    return __builtin_shuffle(both, Halves{(Lane / 2 + Lane % 2 * kWide)...});
#endif
  }

  // Calls write(row, column, sums) for one slice of left @ right. The pairs of `left`
  // lie so far apart from row to row, and from step to step.
  template <int RowStride, int StepStride, typename Write>
  static void add(const void* left, const Row* right, int steps, int vectors,
                  Piece<const float>& ahead, const Write& write) {
    with_constant<kMostVectors>(vectors, [&](auto constant) {
      constexpr int kVectors = decltype(constant)::value;
      Floats sums[kSliceRows][kVectors];
      multiply_slice<RowStride, StepStride>(left, right, steps, ahead, sums);
      for (int r = 0; r < kSliceRows; ++r) {
        KERAS_GDL_UNROLL for (int v = 0; v < kVectors; ++v)
            write(r, v * kWide, sums[r][v]);
      }
    });
  }

  // A function of its own, as only then the sums stay in registers.
  template <int RowStride, int StepStride, int Vectors>
  [[gnu::noinline]] static void multiply_slice(const void* left, const Row* right,
                                               int steps, Piece<const float>& ahead,
                                               Floats (&to)[kSliceRows][Vectors]) {
    for (int step = 0; step < steps; step += kRun / 2) prefetch_row(ahead);
    Floats sums[kSliceRows][Vectors];
    KERAS_GDL_UNROLL for (int r = 0; r < kSliceRows; ++r) {
      KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Floats{};
    }
    const char* factors = static_cast<const char*>(left);
    const Row* const end = right + steps;
    do {
      KERAS_GDL_UNROLL for (int r = 0; r < kSliceRows; ++r) {
        const Pairs pair = Pairs{} + load_as<uint32_t>(factors + 4 * r * RowStride);
        KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = Machine::add_products(sums[r][v], pair, (*right)[v]);
        }
      }
      factors += 4 * StepStride;
    } while (++right < end);
    KERAS_GDL_UNROLL for (int r = 0; r < kSliceRows; ++r) {
      KERAS_GDL_UNROLL for (int v = 0; v < Vectors; ++v) to[r][v] = sums[r][v];
    }
  }
};

template <typename Machine>
constexpr Products<float> kBfloat16Products{Bfloat16Products<Machine>::multiply,
                                            Bfloat16Products<Machine>::correlate};

}  // namespace
}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_BFLOAT16_PRODUCTS_H_
