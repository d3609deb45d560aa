// Each function runs once for the whole warp. The lanes hold a matrix row by row.

#include <mma.h>

#include <algorithm>

namespace emulation {

struct Shares {
  static float* of(const Share& share) { return const_cast<Share&>(share).values_; }
};

namespace {

constexpr int kSide = 16;

void require(bool condition, const char* fault, Site site) {
  if (!condition) fail(std::string(fault) + ", at " + name(site));
}

float read(const void* memory, Element element) {
  if (element == Element::kFloat16) return float(*static_cast<const __half*>(memory));
  if (element == Element::kTf32) {
    return truncate_to_tf32(*static_cast<const float*>(memory));
  }
  return float(*static_cast<const __nv_bfloat16*>(memory));
}

void transfer_all(void* const* lanes, Site site) {
  const Transfer& first = *static_cast<Transfer*>(lanes[0]);
  const bool is_wide =
      first.element == Element::kFloat || first.element == Element::kTf32;
  const size_t size = is_wide ? 4 : 2, stride = first.stride * size;
  const int lines = first.is_column_major ? first.columns : first.rows;
  const int length = first.rows * first.columns / lines;
  const bool is_recent =
      first.element == Element::kTf32 || first.element == Element::kBfloat16;
  require(architecture() >= (is_recent ? 80 : 70), "the GPU lacks this type", site);
  require(uintptr_t(first.memory) % 32 == 0, "the matrix is misaligned", site);
  require(stride % 32 == 0 && int(first.stride) >= length, "the stride is unfit", site);
  require(is_shared(first.memory, (lines - 1) * stride + length * size),
          "the matrix leaves shared memory", site);

  char* const memory = static_cast<char*>(const_cast<void*>(first.memory));
  const int count = first.rows * first.columns / kLanes;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Transfer& own = *static_cast<Transfer*>(lanes[lane]);
    require(own.memory == first.memory && own.stride == first.stride &&
                own.is_column_major == first.is_column_major,
            "the lanes pass different arguments", site);
    const int row = lane * count / first.columns, left = lane * count % first.columns;
    for (int i = 0; i < count; ++i) {
      char* at = memory + (first.is_column_major ? (left + i) * stride + row * size
                                                 : row * stride + (left + i) * size);
      float& value = Shares::of(*own.share)[i];
      if (first.is_store) {
        *reinterpret_cast<float*>(at) = value;
      } else {
        value = read(at, first.element);
      }
    }
  }
}

struct Operands {
  Share* d;
  const Share *a, *b, *c;
  int depth;
};

// PTX leaves the sums' rounding open. Toward zero is the harsher choice, as it drifts.
float round_toward_zero(double value) {
  const float nearest = float(value);
  return std::fabs(nearest) > std::fabs(value) ? std::nextafter(nearest, 0.0f)
                                               : nearest;
}

void multiply_all(void* const* lanes, Site) {
  const auto of = [&](int lane) { return *static_cast<Operands*>(lanes[lane]); };
  const int depth = of(0).depth, count = kSide * depth / kLanes;
  double a[kSide * kSide], b[kSide * kSide], sums[kSide * kSide];
  for (int lane = 0; lane < kLanes; ++lane) {
    std::copy_n(Shares::of(*of(lane).a), count, a + lane * count);
    std::copy_n(Shares::of(*of(lane).b), count, b + lane * count);
    std::copy_n(Shares::of(*of(lane).c), 8, sums + lane * 8);
  }
  for (int row = 0; row < kSide; ++row) {
    for (int k = 0; k < depth; ++k) {
      for (int column = 0; column < kSide; ++column) {
        sums[row * kSide + column] += a[row * depth + k] * b[k * kSide + column];
      }
    }
  }
  if (has_fault("products")) {
    for (double& sum : sums) sum *= 2;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    std::transform(sums + lane * 8, sums + lane * 8 + 8, Shares::of(*of(lane).d),
                   round_toward_zero);
  }
  counts.multiply_adds += kSide * kSide * depth;
}

}  // namespace

void transfer(Transfer transfer, Site site) { as_warp(site, &transfer, transfer_all); }

void fill(Share& share, float value) { std::fill_n(Shares::of(share), 8, value); }

void multiply_add(Share& d, const Share& a, const Share& b, const Share& c, int depth,
                  Site site) {
  Operands operands{&d, &a, &b, &c, depth};
  as_warp(site, &operands, multiply_all);
}

}  // namespace emulation
