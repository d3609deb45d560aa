// A plan passes from SplinePlan to the layers that share it. What is constant in the
// file, weights or geometry, is prepared at a layer's first run and kept.

#include "custom_ops/onnxruntime/spline_conv.h"

#include <memory>
#include <mutex>

#include "custom_ops/cpu/inputs.h"
#include "custom_ops/cpu/spline_conv.h"
#include "custom_ops/validation.h"

namespace keras_gdl::ort {
namespace {

using graph::Call;
using graph::kMaxUnused;

// Less than training takes, because each request in flight has a plan of its own.
constexpr int64_t kPlanBudget = 64 << 20;

Spline read_spline(const Setup& setup) {
  const Sizes closed = setup.integers("closed");
  return checked_spline(setup.integers("kernel_size"), setup.integer("degree"),
                        {closed.begin(), closed.end()});
}

int64_t count_words(const cpu::PlanRequest<float>& request) {
  return (cpu::plan_bytes(request) + 7) / 8;
}

// An empty plan leaves it to the layers to make their own.
void plan(Call& call, const Options& options, const cpu::Widths& widths) {
  const std::optional<Geometry> geometry = read_geometry(call, options);
  if (options.is_fixed || !geometry) return leave_empty(call, 0);
  const cpu::PlanRequest<float> request{*geometry,
                                        call.input("edges").values<int64_t>(),
                                        call.input("pseudo").values<float>(),
                                        cpu::Pass::kForward,
                                        kPlanBudget,
                                        widths};
  cpu::make_plan(request, call.output<int64_t>(0, {count_words(request)}),
                 call.threads());
  leave_empty(call, 1);
}

Finish<float> read_finish(const Call& call, const Shape& shape, Activation activation) {
  Finish<float> finish;
  finish.activation = activation;
  const std::optional<Array> pointwise = call.find("pointwise_kernel");
  if (pointwise) finish.pointwise_kernel = or_placeholder(pointwise->values<float>());
  if (call.find("roots") || call.find("root_kernel")) {
    const Array roots = call.input("roots"), kernel = call.input("root_kernel");
    finish.root_channels =
        checked_root_channels(shape, pointwise.has_value(), roots.shape, kernel.shape);
    finish.roots = roots.values<float>();
    finish.root_kernel = kernel.values<float>();
  }
  if (const std::optional<Array> bias = call.find("bias")) {
    check_bias(shape, bias->shape);
    finish.bias = bias->values<float>();
  }
  return finish;
}

// A count, or the shape of an array without values, must not size an allocation.
void check_backing(const Shape& shape, const Finish<float>& finish) {
  const int64_t signals = std::max(shape.signals, 1);
  int64_t backed = shape.nodes_size() ? int64_t(shape.sources) + shape.num_edges : 0;
  if (shape.signals && finish.root_channels)
    backed = std::max<int64_t>(backed, shape.targets);
  const int64_t unused = std::max(shape.sources, shape.targets) - backed;
  const int64_t most = 16 * kMaxUnused /
                       std::max({shape.out_channels, shape.message_channels(), 16}) /
                       signals;
  require(unused <= most, "`nodes` and `num_targets` may count at most ", most,
          " rows that have no values and no edge. Received: ", shape.signals,
          " signals of ", shape.sources, " nodes and ", shape.targets,
          " targets, with ", shape.num_edges, " edges.");
}

class Layer {
 public:
  explicit Layer(const Setup& setup)
      : options_(setup),
        activation_(checked_activation(setup.text("activation"))),
        has_fixed_kernel_(setup.is_constant("kernel")),
        has_fixed_pointwise_(setup.is_constant("pointwise_kernel")),
        has_fixed_root_(setup.is_constant("root_kernel")) {}

  void run(Call& call) {
    const auto [conv, finish] = read_layer(call, options_, activation_);
    const Prepared prepared = prepare(conv, finish, call);
    const Array shared = call.input("plan");
    const cpu::PlanBytes plan =
        prepared.plan
            ? cpu::PlanBytes{prepared.plan->data(), 8 * int64_t(prepared.plan->size())}
            : cpu::PlanBytes{shared.values<int64_t>(), 8 * shared.size()};
    float* output =
        call.output<float>(0, {conv.signals, conv.targets, conv.out_channels});
    const std::unique_ptr<int32_t[]> winners(conv.aggregation == Aggregation::kMax
                                                 ? new int32_t[conv.aggregated_size()]
                                                 : nullptr);
    cpu::forward(conv, finish, {output, winners.get()}, call.threads(), plan,
                 prepared.weights.get());
  }

 private:
  struct Prepared {
    std::shared_ptr<const cpu::ForwardWeights<float>> weights;
    std::shared_ptr<const Sizes> plan;
    std::pair<int, int> counts;
  };

  Prepared prepare(const Convolution<float>& conv, const Finish<float>& finish,
                   const Call& call) {
    const cpu::Threads& threads = call.threads();
    const bool has_root = call.find("root_kernel").has_value();
    const std::lock_guard<std::mutex> lock(mutex_);
    const bool is_fixed = conv.is_depthwise ? has_fixed_pointwise_ : has_fixed_kernel_;
    if (!kept_.weights && is_fixed && (has_fixed_root_ || !has_root)) {
      kept_.weights = cpu::pack_weights(conv, finish, threads);
    }
    const std::pair counts(conv.sources, conv.targets);
    if (options_.is_fixed && (!kept_.plan || kept_.counts != counts)) {
      const cpu::PlanRequest<float> request{conv.geometry(), conv.edges,
                                            conv.pseudo,     cpu::Pass::kForward,
                                            kPlanBudget,     cpu::widths_of(conv)};
      const auto words = std::make_shared<Sizes>(count_words(request));
      cpu::make_plan(request, words->data(), threads);
      kept_.plan = words;
      kept_.counts = counts;
    }
    return kept_;
  }

  const Options options_;
  const Activation activation_;
  const bool has_fixed_kernel_, has_fixed_pointwise_, has_fixed_root_;
  std::mutex mutex_;
  Prepared kept_;
};

}  // namespace

Options::Options(const Setup& setup)
    : spline(read_spline(setup)),
      aggregation(checked_aggregation(setup.text("aggregation"))),
      is_fixed(setup.is_constant("edges") && setup.is_constant("pseudo")) {}

std::optional<Geometry> read_geometry(const Call& call, const Options& options) {
  const Geometry geometry = checked_geometry(
      options.spline, options.aggregation, call.input("edges").shape,
      call.input("pseudo").shape, graph::read_num_nodes(call, "num_sources"),
      graph::read_num_nodes(call, "num_targets"));
  const bool is_sparse =
      std::max(geometry.sources, geometry.targets) > geometry.num_edges + kMaxUnused;
  return is_sparse ? std::nullopt : std::optional(geometry);
}

void leave_empty(Call& call, int first) {
  for (int index = first; index < call.outputs(); ++index) {
    if (call.output_type(index) == Type::kInt64) {
      call.output<int64_t>(index, {0});
    } else {
      call.output<float>(index, {0});
    }
  }
}

std::pair<Convolution<float>, Finish<float>> read_layer(const Call& call,
                                                        const Options& options,
                                                        Activation activation) {
  const Array nodes = call.input("nodes"), edges = call.input("edges");
  const Array pseudo = call.input("pseudo"), kernel = call.input("kernel");
  InputSizes sizes{nodes.shape, edges.shape, pseudo.shape, kernel.shape};
  if (const auto pointwise = call.find("pointwise_kernel"))
    sizes.pointwise_kernel = pointwise->shape;
  const Convolution<float> conv{
      checked_shape(options.spline, options.aggregation, sizes,
                    graph::read_num_nodes(call, "num_targets")),
      nodes.values<float>(), edges.values<int64_t>(), pseudo.values<float>(),
      kernel.values<float>()};
  const Finish<float> finish = read_finish(call, conv, activation);
  check_backing(conv, finish);
  return {conv, finish};
}

[[gnu::weak]] std::optional<CudaKernels> cuda_kernels() { return std::nullopt; }

graph::Kernel spline_plan(const Setup& setup) {
  const auto count = [&](const char* name) {
    return checked_size(setup.later_integer(name), name, kMaxChannels);
  };
  const cpu::Widths widths{count("channels"), count("filters"),
                           setup.later_integer("depthwise") != 0};
  return
      [options = Options(setup), widths](Call& call) { plan(call, options, widths); };
}

graph::Kernel spline_conv(const Setup& setup) {
  return [layer = std::make_shared<Layer>(setup)](Call& call) { layer->run(call); };
}

}  // namespace keras_gdl::ort
