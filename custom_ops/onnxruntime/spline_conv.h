// The kernels of the functions SplinePlan and SplineConv.

#ifndef KERAS_GDL_ONNXRUNTIME_SPLINE_CONV_H_
#define KERAS_GDL_ONNXRUNTIME_SPLINE_CONV_H_

#include "custom_ops/convolution.h"
#include "custom_ops/onnxruntime/node.h"

namespace keras_gdl::ort {

using MakeKernel = graph::Kernel (*)(const Setup&);

graph::Kernel spline_plan(const Setup& setup);
graph::Kernel spline_conv(const Setup& setup);

struct CudaKernels {
  MakeKernel plan, conv;
};

// Nothing, unless the library holds the folder cuda/.
std::optional<CudaKernels> cuda_kernels();

// The rest reads and checks a node, for the kernels of both providers.

struct Options {
  explicit Options(const Setup& setup);

  Spline spline;
  Aggregation aggregation;
  bool is_fixed;  // Whether the edges and their coordinates are constants.
};

// Nothing where the counts are so large that only a layer can see whether data stands
// behind them.
std::optional<Geometry> read_geometry(const graph::Call& call, const Options& options);

// Gives the plan's results from `first` on the shape [0].
void leave_empty(graph::Call& call, int first);

std::pair<Convolution<float>, Finish<float>> read_layer(const graph::Call& call,
                                                        const Options& options,
                                                        Activation activation);

}  // namespace keras_gdl::ort

#endif  // KERAS_GDL_ONNXRUNTIME_SPLINE_CONV_H_
