#include "custom_ops/cpu/geometry/vector_packets.h"
#include "custom_ops/cpu/spline/microkernels.h"

namespace keras_gdl::graph {

void search_packets(const Packets& packets) {
#ifdef __x86_64__
  if (cpu::chosen_width() == &cpu::kAvx512) return search_packets_avx512(packets);
  if (cpu::chosen_width() == &cpu::kAvx2) return search_packets_avx2(packets);
#endif
  search_with_this_width(packets);
}

}  // namespace keras_gdl::graph
