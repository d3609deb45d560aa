// The weights of Interpolation, and the sums that they weigh. A row of `table` lists a
// target's sources, filled up with their number. Threads own ranges of the result's
// rows.

#include <utility>

#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"

namespace keras_gdl::graph {
namespace {

struct Table {
  Table(const Call& call, int64_t count) : sources(count) {
    Array table = call.input("table");
    table.require_shape("[num_targets, k]", {-1, -1});
    targets = checked_count(table.shape[0], "targets");
    k = table.shape[1];
    require(k > 0, "`table` must have at least one column.");
    table.shape = {table.size()};
    numbers = read_indices(table, sources + 1).numbers;
  }

  int64_t sources, targets, k;
  Span<int64_t> numbers;
};

template <typename T, typename Weight>
void weigh(Call& call) {
  const Array positions = call.input("positions"), targets = call.input("targets");
  positions.require_shape("[num_points, dimensions]", {-1, -1});
  const int64_t axes = positions.shape[1];
  const Table table(call, checked_count(positions.shape[0], "points"));
  targets.require_shape("[num_targets, dimensions]", {table.targets, axes});
  const T *from = positions.values<T>(), *to = targets.values<T>();
  Weight* weights = call.output<Weight>(0, {table.targets, table.k});
  const int64_t cost = table.numbers.size * (axes + 8);
  for_ranges(call.threads(), table.targets, cost, [&](int64_t begin, int64_t end) {
    std::vector<T> shares(begin < end ? table.k : 0);
    for (int64_t target = begin; target < end; ++target) {
      T nearest = 0, total = 0;
      for (int64_t rank = 0; rank < table.k; ++rank) {
        const int64_t source = table.numbers[target * table.k + rank];
        T square = 0;
        for (int64_t axis = 0; source < table.sources && axis < axes; ++axis) {
          const T offset = from[source * axes + axis] - to[target * axes + axis];
          square += offset * offset;
        }
        if (rank == 0) nearest = square;
        shares[rank] = source == table.sources ? 0 : square > 0 ? nearest / square : 1;
        total += shares[rank];
      }
      for (int64_t rank = 0; rank < table.k; ++rank) {
        weights[target * table.k + rank] =
            Weight(shares[rank] / (total > 0 ? total : 1));
      }
    }
  });
}

Kernel interpolation_weights(const Attributes&) {
  return [](Call& call) {
    with_float_type(call.input("positions").type, "positions", [&](auto position) {
      with_float_type(call.output_type(0), "dtype", [&](auto weight) {
        weigh<decltype(position), decltype(weight)>(call);
      });
    });
  };
}

// Fills `rows` rows for each signal of `x`. `for_each_term(row, add)` calls
// add(row of x, weight) for the terms of a row.
template <typename T, typename ForEachTerm>
void add_rows(Call& call, const Array& x, int64_t rows, int64_t terms,
              const ForEachTerm& for_each_term) {
  Sizes shape = x.shape;
  const int64_t given = std::exchange(shape[x.rank() - 2], rows), width = shape.back();
  const T* values = x.values<T>();
  T* sums = call.output<T>(0, shape);
  const int64_t signals = x.rank() == 3 ? shape[0] : 1;
  if (!width || !rows) return;
  const int64_t cost = signals * (terms + rows) * (width / 4 + 2);
  for_ranges(call.threads(), signals * rows, cost, [&](int64_t begin, int64_t end) {
    cpu::LongSums totals;
    for (int64_t row = begin; row < end; ++row) {
      T* __restrict sum = sums + row * width;
      const T* first = values + row / rows * given * width;
      std::fill_n(sum, width, T(0));
      int64_t count = 0;
      for_each_term(row % rows, [&](int64_t from, T weight) {
        for (int64_t c = 0; c < width; ++c) sum[c] += weight * first[from * width + c];
        if (++count % cpu::kShortSum == 0) totals.take(sum, width);
      });
      if (count >= cpu::kShortSum) totals.give(sum, width);
    }
  });
}

template <typename T>
const T* read_weights(const Call& call, const Table& table) {
  call.input("weights").require_shape("[num_targets, k]", {table.targets, table.k});
  return call.input("weights").values<T>();
}

Kernel blend(const Attributes&) {
  return [](Call& call) {
    const Array x = call.input("x");
    const Table table(call, count_nodes(x));
    const int64_t signals = x.rank() == 3 ? x.shape[0] : 1;
    const double unbacked =
        x.size() ? 0 : double(signals) * x.shape.back() * table.targets;
    require(!call.is_served() || unbacked <= 16 * kMaxUnused + 1024.0 * table.targets,
            "`x` has no values, and claims too many channels. Received: shape {}.",
            x.shape);
    with_float_type(x.type, "x", [&](auto value) {
      using T = decltype(value);
      const T* weights = read_weights<T>(call, table);
      add_rows<T>(call, x, table.targets, table.numbers.size,
                  [&](int64_t row, auto add) {
                    for (int64_t at = row * table.k; at < (row + 1) * table.k; ++at) {
                      if (table.numbers[at] < table.sources)
                        add(table.numbers[at], weights[at]);
                    }
                  });
    });
  };
}

Kernel blend_back(const Attributes&) {
  return [](Call& call) {
    const Array x = call.input("upstream");
    const Table table(call, read_num_nodes(call, "num_sources"));
    require(count_nodes(x) == table.targets,
            "`upstream` must have a row for each target.");
    const Members members(table.numbers, table.sources + 1);
    with_float_type(x.type, "upstream", [&](auto value) {
      using T = decltype(value);
      const T* weights = read_weights<T>(call, table);
      add_rows<T>(call, x, table.sources, table.numbers.size,
                  [&](int64_t row, auto add) {
                    for (const int32_t at : members[row])
                      add(at / int32_t(table.k), weights[at]);
                  });
    });
  };
}

const Declaration kInterpolationWeights({
    "InterpolationWeights",
    {{"positions", kFloat, "NP"}, {"targets", kFloat, "MP"}, {"table", kInt64, "MK"}},
    {{"weights", kChosenFloat, "MK"}},
    {},
    interpolation_weights,
});

const Declaration kBlend({
    "Blend",
    {{"x", kFloat, "*NC"}, {"table", kInt64, "MK"}, {"weights", kFloat, "MK"}},
    {{"sums", kFloat, "*MC"}},
    {},
    blend,
});

const Declaration kBlendGrad({
    "BlendGrad",
    {{"upstream", kFloat, "*MC"},
     {"table", kInt64, "MK"},
     {"weights", kFloat, "MK"},
     {"num_sources", kInt64, ""}},
    {{"sums", kFloat, "*NC"}},
    {},
    blend_back,
    kNever,
});

}  // namespace
}  // namespace keras_gdl::graph
