#include <memory>

#include "custom_ops/cuda/plan.h"
#include "custom_ops/cuda/planner.h"

namespace keras_gdl::gpu {
namespace {

constexpr int kAlignment = 16;

// Hands out consecutive arrays.
class Carver {
 public:
  explicit Carver(void* memory) : memory_(static_cast<char*>(memory)) {}

  int64_t bytes() const { return bytes_; }

  template <typename Value>
  Value* array(int64_t size) {
    Value* values = memory_ ? reinterpret_cast<Value*>(memory_ + bytes_) : nullptr;
    bytes_ += round_up(size * sizeof(Value), kAlignment);
    return values;
  }

  Segments segments(int items, int64_t keys) {
    const int count = int(std::min<int64_t>(items, keys));
    return {items,
            count,
            array<int32_t>(1),
            array<int32_t>(count + 1),
            array<int32_t>(count),
            array<uint8_t>(items / kWindow)};
  }

 private:
  char* memory_;
  int64_t bytes_ = 0;
};

}  // namespace

void upload(const Device& device, const void* from, void* to, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream_of(device)));
}

void read_back(const Device& device, const void* from, void* to, size_t bytes) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream_of(device)));
  check(cudaStreamSynchronize(stream_of(device)));
}

template <typename T>
PlanLayout<T>::PlanLayout(const Geometry& geometry, const Limits& limits)
    : geometry_(geometry),
      part_edges_(std::max(1, limits.part_terms / geometry.spline.support())),
      holds_parts_(all_parts_bytes() <= limits.plan_bytes) {}

template <typename T>
Part<T> PlanLayout<T>::part(int index, void* memory, int64_t* bytes) const {
  const int points = geometry_.spline.control_points();
  Carver carver(memory);
  Part<T> part{};
  part.num_edges = std::min(part_edges_, geometry_.num_edges - first_edge(index));
  part.support = geometry_.spline.support();
  const int terms = part.num_edges * part.support;
  part.edges = carver.array<int32_t>(part.num_edges);
  part.targets = carver.array<int32_t>(part.num_edges);
  part.to_pairs = carver.array<Link<T>>(terms);
  part.by_target = carver.segments(part.num_edges, geometry_.targets);
  part.to_targets = carver.array<Link<T>>(terms);
  if (geometry_.aggregation == Aggregation::kMax) {
    part.term_edges = carver.array<int32_t>(terms);
  }
  const int sources = std::min(geometry_.sources, part.num_edges);
  part.pairs = carver.segments(terms, int64_t(sources) * points);
  part.points = carver.array<int32_t>(part.pairs.max_count);
  part.by_point = carver.segments(part.pairs.max_count, points);
  part.source_pairs = carver.array<int32_t>(part.pairs.max_count);
  part.by_source = carver.segments(part.pairs.max_count, sources);
  if (bytes) *bytes = carver.bytes();
  return part;
}

template <typename T>
int64_t PlanLayout<T>::part_bytes(int index) const {
  int64_t bytes;
  part(index, nullptr, &bytes);
  return bytes;
}

template <typename T>
int64_t PlanLayout<T>::all_parts_bytes() const {
  return parts() ? (parts() - 1) * part_bytes(0) + part_bytes(parts() - 1) : 0;
}

template <typename T>
int64_t PlanLayout<T>::order_bytes() const {
  return round_up(geometry_.num_edges * sizeof(int32_t), kAlignment);
}

template <typename T>
int64_t PlanLayout<T>::head_bytes() const {
  const int64_t degrees =
      geometry_.aggregation == Aggregation::kMean ? geometry_.targets : 0;
  return order_bytes() + round_up(degrees * sizeof(int32_t), kAlignment);
}

template <typename T>
int64_t PlanLayout<T>::bytes() const {
  return parts() ? head_bytes() + (holds_parts_ ? all_parts_bytes() : 0) : 0;
}

template <typename T>
int32_t* PlanLayout<T>::degrees(void* plan) const {
  if (geometry_.aggregation != Aggregation::kMean) return nullptr;
  return order(plan) + order_bytes() / sizeof(int32_t);
}

template <typename T>
void* PlanLayout<T>::memory_of(void* plan, int index) const {
  return static_cast<char*>(plan) + head_bytes() + index * part_bytes(0);
}

template <typename T>
int64_t plan_bytes(const Geometry& geometry, const Limits& limits) {
  return PlanLayout<T>(geometry, limits).bytes();
}

template <typename T>
void make_plan(const Geometry& geometry, const int64_t* edges, const T* pseudo,
               void* plan, const Device& device) {
  if (geometry.num_edges == 0) return;
  check_edges(device, geometry, edges);
  const PlanLayout<T> layout(geometry, device.limits);
  order_edges(device, geometry, edges, layout.order(plan), layout.degrees(plan));
  if (!layout.holds_parts()) return;
  Planner<T> planner(device, layout, plan, edges, pseudo);
  for (int index = 0; index < layout.parts(); ++index) {
    planner.expand(index, layout.memory_of(plan, index));
  }
}

template <typename T>
Plan<T>::Plan(const Geometry& geometry, const int64_t* edges, const T* pseudo,
              const PlanBytes& given, const Device& device)
    : layout_(geometry, device.limits), memory_(const_cast<void*>(given.data)) {
  if (given.size != layout_.bytes() || given.label != label_of(geometry)) {
    memory_ = allocate<char>(device, layout_.bytes());
    make_plan(geometry, edges, pseudo, memory_, device);
  }
  if (layout_.holds_parts() || parts() == 0) return;
  expand_ = [planner =
                 std::make_shared<Planner<T>>(device, layout_, memory_, edges, pseudo),
             room = device.allocate(layout_.part_bytes(0))](int index) {
    return planner->expand(index, room);
  };
}

template <typename T>
Part<T> Plan<T>::part(int index) const {
  return expand_ ? expand_(index)
                 : layout_.part(index, layout_.memory_of(memory_, index));
}

template class PlanLayout<float>;
template class PlanLayout<double>;
template class Plan<float>;
template class Plan<double>;
template int64_t plan_bytes<float>(const Geometry&, const Limits&);
template int64_t plan_bytes<double>(const Geometry&, const Limits&);
template void make_plan(const Geometry&, const int64_t*, const float*, void*,
                        const Device&);
template void make_plan(const Geometry&, const int64_t*, const double*, void*,
                        const Device&);

}  // namespace keras_gdl::gpu
