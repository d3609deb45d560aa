// Device memory. Each allocation has bounds of its own for AddressSanitizer.

#include <cuda_runtime.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "custom_ops/tests/emulation/poison.h"

namespace {

std::map<void*, size_t> allocations;

}  // namespace

void emulation::on_device(const std::function<void()>& work) {
  for (const auto& [memory, bytes] : allocations) set_poisoned(memory, bytes, false);
  work();
  for (const auto& [memory, bytes] : allocations) set_poisoned(memory, bytes, true);
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = std::malloc(bytes);
  allocations[*memory] = bytes;
  emulation::set_poisoned(*memory, bytes, true);
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  if (!allocations.count(memory)) return cudaErrorInvalidValue;
  emulation::set_poisoned(memory, allocations[memory], false);
  allocations.erase(memory);
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t) {
  ++emulation::counts.launches;
  emulation::on_device([&] { std::memset(to, byte, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t) {
  emulation::on_device([&] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}
