// Counts what emulated kernels read from global memory.
//
// It takes AddressSanitizer's place. The compiler calls it for each read, and the
// emulator tells it of all device memory, of each launch, and of each switch to or
// from a kernel's thread.

#include <cuda_runtime.h>

#include <cstdio>
#include <map>
#include <vector>

namespace keras_gdl::gpu {
extern unsigned char shared_memory[];
}  // namespace keras_gdl::gpu

namespace {

constexpr int kSector = 32;  // What a GPU fetches at least.

struct Allocation {
  size_t bytes;
  std::vector<int64_t> readers;  // For each sector, the last block that read it.
};

struct Reads {
  ~Reads() { std::printf("requested=%ld\nfetched=%ld\n", requested, fetched); }

  void note(uintptr_t address, size_t bytes) {
    if (!is_in_kernel) return;
    const auto found = allocations.lower_bound(address);
    if (found == allocations.end()) return;
    const size_t offset = address - found->first;
    if (offset >= found->second.bytes) return;
    requested += bytes;
    const int64_t block = launches << 32 | blockIdx.x;
    for (size_t at = offset / kSector; at * kSector < offset + bytes; ++at) {
      if (found->second.readers[at] != block) fetched += kSector;
      found->second.readers[at] = block;
    }
  }

  std::map<uintptr_t, Allocation, std::greater<>> allocations;
  bool is_in_kernel = false;
  int64_t launches = 0, requested = 0, fetched = 0;
} reads;

}  // namespace

extern "C" {

// Both are called for all device memory around each launch. Neither program frees any
// before its last kernel has run.
void __asan_unpoison_memory_region(const volatile void*, size_t) {}
void __asan_poison_memory_region(const volatile void* memory, size_t bytes) {
  if (memory == keras_gdl::gpu::shared_memory) {
    ++reads.launches;
  } else if (!reads.allocations.count(uintptr_t(memory))) {
    reads.allocations[uintptr_t(memory)] = {bytes,
                                            std::vector<int64_t>(bytes / kSector + 1)};
  }
}

void __sanitizer_start_switch_fiber(void**, const void*, size_t) {
  reads.is_in_kernel = !reads.is_in_kernel;
}

#define HOOKS(bytes)                                                         \
  void __asan_load##bytes##_noabort(uintptr_t at) { reads.note(at, bytes); } \
  void __asan_store##bytes##_noabort(uintptr_t) {}

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
void __asan_loadN_noabort(uintptr_t at, size_t bytes) { reads.note(at, bytes); }
void __asan_storeN_noabort(uintptr_t, size_t) {}
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}
}
