// Shows the emulator's own behaviour, for tests/custom_ops/test_emulation.py to judge.
//
//   emulation_test round   reads floats, and writes each as float16, bfloat16 and TF32
//   emulation_test FAULT   makes a product with that fault, or with "none"

#include <mma.h>

#include <cstdio>

#include "custom_ops/cuda/launch.h"

namespace keras_gdl::gpu {

namespace wmma = nvcuda::wmma;

struct Square {
  struct Shared {
    alignas(32) float values[16 * 16];
  };

  std::string fault;

  void operator()(int64_t, Shared& shared) const {
    if (this_warp() > 0) return;
    // The lowest bit is lost unless the caller rounds it, and the sum is rounded down.
    std::fill_n(shared.values, 16 * 16, 1 + 0x1p-10f + 0x1p-11f);
    const float* from = shared.values + (fault == "address"     ? 4
                                         : fault == "bounds"    ? 160
                                         : fault == "arguments" ? this_lane() / 31 * 8
                                                                : 0);
    if (fault == "lanes" && this_lane() == 31) return;
    wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 8, wmma::precision::tf32, wmma::row_major> b;
    wmma::fragment<wmma::accumulator, 16, 16, 8, float> sum;
    wmma::load_matrix_sync(a, from, fault == "stride" ? 12 : 16);
    wmma::load_matrix_sync(b, shared.values, 16);
    wmma::fill_fragment(sum, 0x1p-21f + 0x1p-22f);
    wmma::mma_sync(sum, a, b, sum);
    wmma::store_matrix_sync(shared.values, sum, 16, wmma::mem_row_major);
    if (this_lane() == 0) std::printf("%a\n", shared.values[0]);
  }
};

}  // namespace keras_gdl::gpu

int main(int, char** arguments) {
  if (arguments[1] != std::string("round")) {
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    keras_gdl::gpu::launch({stream, {}}, 1, keras_gdl::gpu::Square{arguments[1]});
    return cudaStreamDestroy(stream);
  }
  for (float value; std::fread(&value, sizeof(value), 1, stdin);) {
    const float rounded[] = {float(__half(value)), float(__nv_bfloat16(value)),
                             nvcuda::wmma::__float_to_tf32(value)};
    std::fwrite(rounded, sizeof(rounded), 1, stdout);
  }
}
