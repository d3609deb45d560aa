// Runs a block's threads as fibers, as far apart as the barriers allow: a lane runs
// until it must wait for its warp, and a warp until it must wait for the block. So in
// one order or the other, a missing barrier lets a reader overtake its writer.
//
// EMULATION_SKIP_BARRIER=file.h:line takes one barrier out, to show just that.

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "custom_ops/tests/emulation/fiber.h"
#include "custom_ops/tests/emulation/poison.h"

namespace keras_gdl::gpu {
alignas(128) unsigned char shared_memory[48 * 1024];
}  // namespace keras_gdl::gpu

struct CUstream_st {
  enum Order { kAscending, kDescending, kShuffled, kOrders } order;
  std::minstd_rand random;

  std::vector<int> sequence(int count) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    if (order == kDescending) std::reverse(numbers.begin(), numbers.end());
    if (order == kShuffled) std::shuffle(numbers.begin(), numbers.end(), random);
    return numbers;
  }
};

namespace emulation {
namespace {

using keras_gdl::gpu::shared_memory;

// Where a thread waits.
struct Stop {
  Site site;
  void (*action)(void* const*, Site);  // Null at a barrier of the block.
};

constexpr Site kEnd{"the kernel's end", 0};

void run_kernels();

struct Thread {
  Fiber fiber{run_kernels};
  Stop stop{};
};

Fiber scheduler;
std::deque<Thread> threads;
const std::function<void()>* kernel;
size_t shared_bytes;
void* arguments[1024];

struct Report {
  ~Report() {
    if (!std::getenv("EMULATION_COUNTS")) return;
    std::printf("waits=%ld\nlaunches=%ld\nmultiply_adds=%ld\ncub_bytes=%ld\n",
                counts.waits, counts.launches, counts.multiply_adds, counts.cub_bytes);
  }
} report;

void wait_at(Stop stop) {
  Thread& thread = threads[threadIdx.x];
  thread.stop = stop;
  thread.fiber.switch_to(scheduler);
}

void run_kernels() {
  for (;;) {
    (*kernel)();
    wait_at({kEnd, nullptr});
  }
}

// Where `count` threads wait, which must be one place.
Stop common_stop(int first, int count) {
  const Stop stop = threads[first].stop;
  for (int i = first; i < first + count; ++i) {
    const Site other = threads[i].stop.site;
    if (other.line == stop.site.line && other.file == stop.site.file) continue;
    fail("threads wait at both " + name(stop.site) + " and " + name(other));
  }
  return stop;
}

void run_block(const cudaLaunchConfig_t& config) {
  // All bits set make NaN, and an index out of range.
  std::memset(shared_memory, 0xff, config.dynamicSmemBytes);
  do {
    for (const int warp : config.stream->sequence(config.blockDim.x / kLanes)) {
      const std::vector<int> lanes = config.stream->sequence(kLanes);
      for (;;) {
        for (const int lane : lanes) {
          threadIdx.x = warp * kLanes + lane;
          scheduler.switch_to(threads[threadIdx.x].fiber);
        }
        const Stop stop = common_stop(warp * kLanes, kLanes);
        if (!stop.action) break;
        stop.action(arguments + warp * kLanes, stop.site);
      }
    }
  } while (common_stop(0, config.blockDim.x).site.line != kEnd.line);
}

}  // namespace

Counts counts;

int architecture() {
  static const char* const chosen = std::getenv("EMULATION_ARCHITECTURE");
  return chosen ? std::atoi(chosen) : 90;
}

bool has_fault(const char* kind) {
  static const char* const chosen = std::getenv("EMULATION_FAULT");
  return chosen && !std::strcmp(chosen, kind);
}

void fail(const std::string& message) {
  std::fprintf(stderr, "Block %u: %s\n", blockIdx.x, message.c_str());
  std::abort();
}

std::string name(Site site) {
  const std::string path = site.file;
  return path.substr(path.rfind('/') + 1) + ":" + std::to_string(site.line);
}

void barrier(Site site) {
  static const char* const skipped = std::getenv("EMULATION_SKIP_BARRIER");
  if (!skipped || name(site) != skipped) wait_at({site, nullptr});
}

void as_warp(Site site, void* argument, void (*action)(void* const*, Site)) {
  arguments[threadIdx.x] = argument;
  wait_at({site, action});
}

bool is_shared(const void* memory, size_t bytes) {
  const uintptr_t offset = uintptr_t(memory) - uintptr_t(shared_memory);
  return offset < shared_bytes && bytes <= shared_bytes - offset;
}

cudaError_t launch(const cudaLaunchConfig_t& config,
                   const std::function<void()>& thread) {
  const size_t block = config.blockDim.x, used = config.dynamicSmemBytes;
  if (config.gridDim.x == 0 || block == 0 || block > 1024 || block % kLanes != 0 ||
      used > sizeof(shared_memory)) {
    return cudaErrorInvalidValue;
  }
  if (has_fault("launches")) return cudaSuccess;
  if (threads.size() < block) threads.resize(block);
  kernel = &thread;
  shared_bytes = used;
  ++counts.launches;
  set_poisoned(shared_memory, sizeof(shared_memory), true);
  set_poisoned(shared_memory, used, false);
  on_device([&] {
    for (const int number : config.stream->sequence(config.gridDim.x)) {
      blockIdx.x = number;
      run_block(config);
    }
  });
  return cudaSuccess;
}

}  // namespace emulation

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  static int created = 0;
  *stream = new CUstream_st{CUstream_st::Order(created % CUstream_st::kOrders),
                            std::minstd_rand(created + 1)};
  ++created;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}
