// The kernels of the functions SplinePlan and SplineConv.

#ifndef KERAS_GDL_ONNXRUNTIME_SPLINE_CONV_H_
#define KERAS_GDL_ONNXRUNTIME_SPLINE_CONV_H_

#include "custom_ops/onnxruntime/node.h"

namespace keras_gdl::ort {

graph::Kernel spline_plan(const Setup& setup);
graph::Kernel spline_conv(const Setup& setup);

}  // namespace keras_gdl::ort

#endif  // KERAS_GDL_ONNXRUNTIME_SPLINE_CONV_H_
