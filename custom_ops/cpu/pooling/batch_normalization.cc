// Batch normalization of `[rows, channels]` in training, with ReLU if it is asked for.
//
// Each pass first adds up two sums for each channel, and then writes its result. A job
// of the sums is a fixed range of rows, so their bits don't depend on the threads.

#include <cmath>

#include "custom_ops/cpu/lanes.h"
#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

template <typename T>
struct Batch {
  explicit Batch(const Call& call) : threads(call.threads()) {
    const Array array = call.input("x");
    array.require_shape("[rows, channels]", {-1, -1});
    rows = array.shape[0], width = array.shape[1], x = array.values<T>();
  }

  const T* vector(const Call& call, const char* name) const {
    call.input(name).require_shape("[channels]", {width});
    return call.input(name).values<T>();
  }

  // The means of two terms for each channel, one after the other. `add(first row, last
  // row, sums)` adds the terms of a few rows.
  template <typename Add>
  std::vector<double> means(const Add& add) const {
    constexpr int64_t kRowsInJob = 16 * cpu::kShortSum;
    const int64_t jobs = (rows + kRowsInJob - 1) / kRowsInJob;
    std::vector<double> parts(jobs * 2 * width), totals(2 * width);
    for_ranges(threads, jobs, rows * width, [&](int64_t begin, int64_t end) {
      std::vector<double> sums(2 * width);
      for (int64_t job = begin; job < end; ++job) {
        std::fill(sums.begin(), sums.end(), 0.0);
        const int64_t last = std::min(rows, (job + 1) * kRowsInJob);
        for (int64_t row = job * kRowsInJob; row < last; row += cpu::kShortSum) {
          add(row, std::min(last, row + cpu::kShortSum), sums.data());
        }
        std::copy(sums.begin(), sums.end(), parts.begin() + job * 2 * width);
      }
    });
    for (size_t at = 0; at < parts.size(); ++at)
      totals[at % (2 * width)] += parts[at] / rows;
    return totals;
  }

  // Calls write(place of a row's first value) for each row.
  template <typename Write>
  void for_each_row(const Write& write) const {
    for_ranges(threads, width ? rows : 0, rows * width,
               [&](int64_t begin, int64_t end) {
                 for (int64_t row = begin; row < end; ++row) write(row * width);
               });
  }

  const cpu::Threads& threads;
  int64_t rows, width;
  const T* x;
};

// Calls add(a block's columns, two sums, place) for some rows, and keeps those sums.
template <typename T, typename Add>
void add_pairs(int64_t first, int64_t last, int64_t width, double* sums,
               const Add& add) {
  for_blocks<T, 4>(width, [&](auto block, int64_t column) {
    using Vector = typename decltype(block)::Vector;
    Vector pairs[block.kVectors][2] = {};
    for (int64_t row = first; row < last; ++row) {
      for (int v = 0; v < block.kVectors; ++v) {
        const int64_t c = column + v * block.kLanes;
        add(c, pairs[v][0], pairs[v][1], row * width + c);
      }
    }
    for (int c = 0; c < block.kVectors * block.kLanes; ++c) {
      sums[column + c] += pairs[c / block.kLanes][0][c % block.kLanes];
      sums[width + column + c] += pairs[c / block.kLanes][1][c % block.kLanes];
    }
  });
}

template <typename T>
void normalize(Call& call, double epsilon, bool rectifies) {
  const Batch<T> batch(call);
  const int64_t width = batch.width;
  const T *x = batch.x, *scale = batch.vector(call, "scale");
  const T* offset = batch.vector(call, "offset");
  T* __restrict y = call.output<T>(0, {batch.rows, width});
  T *mean = call.output<T>(1, {width}), *variance = call.output<T>(2, {width});
  // Around a first estimate of the mean, the squares don't cancel.
  std::vector<T> centre(width), factors(width);
  const int64_t step = batch.rows / cpu::kShortSum + 1,
                samples = (batch.rows + step - 1) / step;
  for (int64_t row = 0; row < batch.rows; row += step) {
    for (int64_t c = 0; c < width; ++c) centre[c] += x[row * width + c] / T(samples);
  }
  const auto moments = batch.means([&](int64_t first, int64_t last, double* sums) {
    add_pairs<T>(
        first, last, width, sums, [&](int64_t c, auto& sum, auto& squares, int64_t at) {
          using Vector = std::decay_t<decltype(sum)>;
          const Vector centred = load<Vector>(x + at) - load<Vector>(&centre[c]);
          sum += centred, squares += centred * centred;
        });
  });
  for (int64_t c = 0; c < width; ++c) {
    mean[c] = T(centre[c] + moments[c]);
    variance[c] = T(std::max(moments[width + c] - moments[c] * moments[c], 0.0));
    factors[c] = T(scale[c] / std::sqrt(variance[c] + epsilon));
  }
  const T least = rectifies ? 0 : -INFINITY;
  batch.for_each_row([=, factors = factors.data()](int64_t at) {
    for (int64_t c = 0; c < width; ++c) {
      const T value = (x[at + c] - mean[c]) * factors[c] + offset[c];
      y[at + c] = value < least ? least : value;
    }
  });
}

template <typename T>
void differentiate(Call& call, double epsilon, bool rectifies) {
  const Batch<T> batch(call);
  const int64_t width = batch.width;
  for (const char* name : {"y", "upstream"}) {
    call.input(name).require_shape("[rows, channels]", {batch.rows, width});
  }
  const T *x = batch.x, *y = call.input("y").values<T>();
  const T *upstream = call.input("upstream").values<T>(),
          *mean = batch.vector(call, "mean");
  const T *scale = batch.vector(call, "scale"),
          *variance = batch.vector(call, "variance");
  T* __restrict for_x = call.output<T>(0, {batch.rows, width});
  T *for_scale = call.output<T>(1, {width}), *for_offset = call.output<T>(2, {width});
  const T least = rectifies ? 0 : -INFINITY;
  const auto moments = batch.means([&](int64_t first, int64_t last, double* sums) {
    add_pairs<T>(first, last, width, sums,
                 [&](int64_t c, auto& sum, auto& products, int64_t at) {
                   using Vector = std::decay_t<decltype(sum)>;
                   const Vector passed = load<Vector>(y + at) <= least
                                             ? Vector{}
                                             : load<Vector>(upstream + at);
                   sum += passed, products += passed * (load<Vector>(x + at) -
                                                        load<Vector>(mean + c));
                 });
  });
  std::vector<T> constants(3 * width);
  T *factors = constants.data(), *shifts = factors + width, *slopes = shifts + width;
  for (int64_t c = 0; c < width; ++c) {
    const double inverse = 1 / std::sqrt(variance[c] + epsilon);
    for_offset[c] = T(moments[c] * batch.rows);
    for_scale[c] = T(moments[width + c] * batch.rows * inverse);
    factors[c] = T(scale[c] * inverse), shifts[c] = T(moments[c]);
    slopes[c] = T(moments[width + c] * inverse * inverse);
  }
  batch.for_each_row([=](int64_t at) {
    for_blocks<T, 1>(width, [&](auto block, int64_t c) {
      using Vector = typename decltype(block)::Vector;
      const auto of = [&](const T* values) { return load<Vector>(values + c); };
      const Vector passed = of(y + at) <= least ? Vector{} : of(upstream + at);
      store(for_x + at + c,
            of(factors) * (passed - of(shifts) - (of(x + at) - of(mean)) * of(slopes)));
    });
  });
}

template <bool kIsGradient>
Kernel batch_normalization(const Attributes& attributes) {
  return [epsilon = attributes.real("epsilon"),
          rectifies = attributes.integer("rectifies") != 0](Call& call) {
    with_float_type(call.input("x").type, "x", [&](auto value) {
      using T = decltype(value);
      (kIsGradient ? differentiate<T> : normalize<T>)(call, epsilon, rectifies);
    });
  };
}

const Declaration kBatchNormalization({
    "BatchNormalization",
    {{"x", kFloat, "NC"}, {"scale", kFloat, "C"}, {"offset", kFloat, "C"}},
    {{"y", kFloat, "NC"}, {"mean", kFloat, "C"}, {"variance", kFloat, "C"}},
    {{"epsilon", Attribute::kReal}, {"rectifies", Attribute::kInteger}},
    batch_normalization<false>,
    kNever,
});

const Declaration kBatchNormalizationGrad({
    "BatchNormalizationGrad",
    {{"x", kFloat, "NC"},
     {"scale", kFloat, "C"},
     {"y", kFloat, "NC"},
     {"mean", kFloat, "C"},
     {"variance", kFloat, "C"},
     {"upstream", kFloat, "NC"}},
    {{"for_x", kFloat, "NC"}, {"for_scale", kFloat, "C"}, {"for_offset", kFloat, "C"}},
    {{"epsilon", Attribute::kReal}, {"rectifies", Attribute::kInteger}},
    batch_normalization<true>,
    kNever,
});

}  // namespace
}  // namespace keras_gdl::graph
