// Matrix products graph by graph, on the microkernels of the convolution. A job takes
// one span of a graph's rows, and one band of the result's columns.

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/long_sums.h"
#include "custom_ops/cpu/operation.h"
#include "custom_ops/cpu/ranges.h"
#include "custom_ops/cpu/spline/matrices.h"

namespace keras_gdl::graph {
namespace {

using cpu::in_order;
using cpu::kStreamedRows;
using cpu::Range;

// The microkernels count columns in 32 bits.
constexpr int64_t kMaxColumns = 1 << 24;

template <typename T>
struct Dense {
  const T* values;
  int columns;

  Dense(const Array& array, const char* layout, const Sizes& shape) {
    array.require_shape(layout, shape);
    require(array.shape.back() <= kMaxColumns,
            "`{}` may have {} columns. Received: shape {}.", array.name, kMaxColumns,
            array.shape);
    values = array.values<T>();
    columns = int(array.shape.back());
  }

  const T* row(int64_t index) const { return values + index * columns; }
  cpu::Rows<const T> from(int64_t first) const {
    return {row(first), columns, in_order()};
  }
  cpu::Piece<const T> stretch(int64_t first, int64_t last) const {
    return cpu::stretch(row(first), (last - first) * columns);
  }
};

struct GraphRows {
  int graph;
  int64_t first, last;
  bool begins_graph;
};

// What both products take.
template <typename T>
struct Batch {
  Dense<T> left;
  int64_t nodes;
  Span<int64_t> sizes;
  const T* mass = nullptr;

  explicit Batch(const Call& call)
      : left(call.input("left"), "[num_nodes, a]", {-1, -1}),
        nodes(checked_count(call.input("left").shape[0], "nodes")),
        sizes(checked_graph_sizes(call, nodes)) {
    if (const std::optional<Array> given = call.find("mass")) {
      require_rows(*given, nodes, "node");
      mass = given->values<T>();
    }
  }

  std::vector<GraphRows> spans(int64_t most_rows) const {
    std::vector<GraphRows> result;
    int64_t first = 0;
    for (int graph = 0; graph < sizes.size; first += sizes[graph++]) {
      const int64_t size = sizes[graph], parts = cpu::divide_up(size, most_rows);
      for (int64_t part = 0; part < parts; ++part) {
        result.push_back({graph, first + size * part / parts,
                          first + size * (part + 1) / parts, part == 0});
      }
    }
    return result;
  }

  // Multiplies `rows`, which stand for those from `first` on, by their mass.
  void weigh(cpu::Piece<T> rows, int64_t first) const {
    if (!mass) return;
    for (int r = 0; r < rows.rows; ++r, rows.first += rows.stride) {
      const T factor = mass[first + r];
      for (int c = 0; c < rows.columns; ++c) rows.first[c] *= factor;
    }
  }
};

// One thread's.
template <typename T>
struct Scratch {
  cpu::Multiplier<T> multiplier;
  cpu::Buffer<T> sums;
};

// Calls `work(scratch, a span's index, a band of the columns)` for all of both.
template <typename T, typename Work>
void for_each_job(const Call& call, int64_t spans, int columns, const Work& work) {
  const cpu::Bands<T> bands(columns, cpu::parts_for(call.threads(), spans));
  cpu::run_jobs(call.threads(), spans * bands.count(), [&] {
    return [&, scratch = Scratch<T>()](int64_t job) mutable {
      work(scratch, job / bands.count(), bands[job % bands.count()]);
    };
  });
}

template <typename T>
void project(Call& call) {
  const Batch<T> batch(call);
  const Dense<T>& left = batch.left;
  const Dense<T> right(call.input("right"), "[num_nodes, b]", {batch.nodes, -1});
  T* blocks = call.output<T>(0, {batch.sizes.size, left.columns, right.columns});
  const int64_t block = int64_t(left.columns) * right.columns;
  if (!block) return;

  // A graph's first span sums into the result, and the others into blocks of their
  // own. These are long enough that all of them take less memory than `right`.
  const std::vector<GraphRows> spans = batch.spans(std::max(1024, 4 * left.columns));
  std::vector<int64_t> places;
  int64_t count = 0;
  for (const GraphRows& span : spans) places.push_back(span.begins_graph ? 0 : count++);
  const cpu::Buffer<T> partial(count * block);
  for (int64_t graph = 0; graph < batch.sizes.size; ++graph) {
    if (!batch.sizes[graph]) std::fill_n(blocks + graph * block, block, T(0));
  }

  const auto& kernels = cpu::microkernels<T>();
  const auto multiply = [&](Scratch<T>& scratch, int64_t index, Range band) {
    constexpr int kRows = 64;
    const GraphRows& span = spans[index];
    T* sums = span.begins_graph ? blocks + span.graph * block
                                : &partial[places[index] * block];
    T* panel = scratch.multiplier.panel(kRows);
    for (int64_t first = span.first; first < span.last; first += kRows) {
      const int rows = int(std::min<int64_t>(kRows, span.last - first));
      cpu::Piece<const T> ahead =
          left.stretch(first + rows, std::min(span.last, first + 2 * kRows));
      for (int column = band.first; column < band.last; column += cpu::kPanel<T>) {
        const Range columns = cpu::panel_at<T>(column, band.last);
        kernels.copy(right.from(first), rows, columns, panel);
        batch.weigh({panel, cpu::kPanel<T>, rows, columns.size()}, first);
        kernels.products.correlate(
            left.from(first), panel, rows,
            {sums + column, right.columns, left.columns, columns.size()},
            first > span.first, ahead);
      }
    }
  };
  for_each_job<T>(call, spans.size(), right.columns, multiply);
  for_ranges(call.threads(), block, count * block, [&](int64_t begin, int64_t end) {
    cpu::LongSums totals;
    for (size_t index = 0; index < spans.size(); ++index) {
      if (spans[index].begins_graph) continue;
      totals.take(&partial[places[index] * block + begin], end - begin);
      if (index + 1 < spans.size() && !spans[index + 1].begins_graph) continue;
      totals.give(blocks + spans[index].graph * block + begin, end - begin);
    }
  });
}

template <typename T>
void expand(Call& call) {
  const Batch<T> batch(call);
  const Dense<T>& left = batch.left;
  const Dense<T> blocks(call.input("blocks"), "[num_graphs, a, b]",
                        {batch.sizes.size, left.columns, -1});
  const int width = blocks.columns;
  T* result = call.output<T>(0, {batch.nodes, width});
  if (!batch.nodes || !width) return;

  cpu::Matrices<T> stack(blocks.values, int(batch.sizes.size), left.columns, width);
  // Narrow rows would be padded to several times their size.
  if (width >= cpu::kLine<T>) stack.pack(call.threads());
  const std::vector<GraphRows> spans = batch.spans(16 * kStreamedRows);
  const auto multiply = [&](Scratch<T>& scratch, int64_t index, Range band) {
    const GraphRows& span = spans[index];
    const int stride = cpu::padded<T>(band.size());
    for (int64_t first = span.first; first < span.last; first += kStreamedRows) {
      const int rows = int(std::min<int64_t>(kStreamedRows, span.last - first));
      T* sums = scratch.sums.zeros(rows * stride);
      scratch.multiplier.ahead = left.stretch(first + rows, span.last);
      scratch.multiplier.add_rows(left.from(first), rows, {stack, span.graph}, band,
                                  {sums, stride, in_order()});
      batch.weigh({sums, stride, rows, band.size()}, first);
      cpu::microkernels<T>().activate({sums, stride, rows, band.size()}, nullptr,
                                      Activation::kLinear,
                                      result + first * width + band.first, width);
    }
  };
  for_each_job<T>(call, spans.size(), width, multiply);
}

Kernel project_blocks(const Attributes&) {
  return [](Call& call) {
    with_float_type(call.input("left").type, "left",
                    [&](auto value) { project<decltype(value)>(call); });
  };
}

Kernel expand_blocks(const Attributes&) {
  return [](Call& call) {
    with_float_type(call.input("left").type, "left",
                    [&](auto value) { expand<decltype(value)>(call); });
  };
}

const Declaration kProjectBlocks({
    "ProjectBlocks",
    {{"left", kFloat, "NA"},
     {"right", kFloat, "NB"},
     {"graph_sizes", kInt64, "G"},
     {"mass", kFloat, "N", kOptional}},
    {{"blocks", kFloat, "GAB"}},
    {},
    project_blocks,
    kNever,
});

const Declaration kExpandBlocks({
    "ExpandBlocks",
    {{"left", kFloat, "NA"},
     {"blocks", kFloat, "GAB"},
     {"graph_sizes", kInt64, "G"},
     {"mass", kFloat, "N", kOptional}},
    {{"rows", kFloat, "NB"}},
    {},
    expand_blocks,
    kNever,
});

}  // namespace
}  // namespace keras_gdl::graph
