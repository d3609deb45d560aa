// The basis of custom_ops/basis.h, one term at a time and in registers. Terms are
// numbered with axis 0 varying fastest.

#ifndef KERAS_GDL_CUDA_TERMS_H_
#define KERAS_GDL_CUDA_TERMS_H_

#include "custom_ops/basis.h"
#include "custom_ops/cuda/launch.h"

namespace keras_gdl::gpu {

// One of the degree + 1 pieces, or 0 for any other `step`. Registers have no addresses,
// so the degree and each piece's index are constants.
template <typename T, int kDegree = 1>
__device__ T piece(int degree, int step, T fraction) {
  if (kDegree == 1 && degree == 0) return T(step == 0);
  if constexpr (kDegree < kMaxDegree) {
    if (degree > kDegree) return piece<T, kDegree + 1>(degree, step, fraction);
  }
  T pieces[kDegree + 1];
  evaluate_pieces<T>(kDegree, fraction, pieces);
  // A product, as the compiler would turn a choice back into an index.
  T chosen = 0;
#pragma unroll
  for (int s = 0; s <= kDegree; ++s) chosen += T(s == step) * pieces[s];
  return chosen;
}

template <typename T>
struct Term {
  int point;
  T weight;
};

// With an axis `along`, the weight is the derivative for that coordinate.
template <typename T>
__device__ Term<T> evaluate_term(const Spline& spline, const T* coordinates, int number,
                                 int along = -1) {
  const int degree = spline.degree;
  Term<T> term{0, 1};
#pragma unroll 1
  for (int axis = 0, stride = 1; axis < spline.dimensions; ++axis) {
    const Location<T> at = locate(spline, axis, coordinates[axis]);
    const int step = number % (degree + 1);
    number /= degree + 1;
    term.point += (at.cell + step) % spline.size[axis] * stride;
    stride *= spline.size[axis];
    term.weight *= axis != along
                       ? piece(degree, step, at.fraction)
                       : at.slope * (piece(degree - 1, step - 1, at.fraction) -
                                     piece(degree - 1, step, at.fraction));
  }
  return term;
}

}  // namespace keras_gdl::gpu

#endif  // KERAS_GDL_CUDA_TERMS_H_
