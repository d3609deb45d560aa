// SplineConv on the CPU, for T = float or double.
//
// The results have the same bits for any number of threads. Both functions throw
// std::invalid_argument for an edge out of range, and std::bad_alloc.

#ifndef KERAS_GDL_CPU_SPLINE_CONV_H_
#define KERAS_GDL_CPU_SPLINE_CONV_H_

#include "custom_ops/convolution.h"
#include "custom_ops/cpu/threads.h"

namespace keras_gdl::cpu {

template <typename T>
void forward(const Convolution<T>& conv, const Output<T>& output,
             const Threads& threads);

template <typename T>
void backward(const Convolution<T>& conv, const Gradients<T>& gradients,
              const Threads& threads);

}  // namespace keras_gdl::cpu

#endif  // KERAS_GDL_CPU_SPLINE_CONV_H_
