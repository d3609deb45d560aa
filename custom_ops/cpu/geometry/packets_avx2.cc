#ifdef __x86_64__

#include "custom_ops/cpu/geometry/vector_packets.h"

void keras_gdl::graph::search_packets_avx2(const Packets& packets) {
  search_with_this_width(packets);
}

#endif
