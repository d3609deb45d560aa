// Makes a plan's lists: the edges of each owner, in their given order.

#ifndef KERAS_GDL_CPU_SPLINE_LISTS_H_
#define KERAS_GDL_CPU_SPLINE_LISTS_H_

#include "custom_ops/cpu/spline/plan_view.h"

namespace keras_gdl::cpu {

// Edges that are in range and ordered by target are their own lists. Returns whether
// they are, and then `starts` has each target's first edge, and the end.
bool list_in_place(const Geometry& geometry, const int64_t* edges, int32_t* starts,
                   const Threads& threads);

// Turns each bucket's records into the arrays of `Lists`, where they lie.
template <typename T>
void list_records(void* plan, const Threads& threads);

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_LISTS_H_
