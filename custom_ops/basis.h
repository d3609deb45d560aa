// The tensor-product B-spline basis, compiled for the CPU and the GPU alike.

#ifndef KERAS_GDL_BASIS_H_
#define KERAS_GDL_BASIS_H_

#include <cmath>

#ifdef __CUDACC__
#define KERAS_GDL_HOST_DEVICE __host__ __device__
#else
#define KERAS_GDL_HOST_DEVICE
#endif

namespace keras_gdl {

constexpr int kMaxDimensions = 5;
constexpr int kMaxDegree = 7;
constexpr int kMaxControlPoints = 1 << 24;  // float32 counts exactly up to here.

struct Spline {
  int dimensions;
  int degree;
  int size[kMaxDimensions];
  bool closed[kMaxDimensions];

  // How many basis functions are non-zero at one coordinate: its "terms".
  KERAS_GDL_HOST_DEVICE int support() const {
    int product = 1;
    for (int axis = 0; axis < dimensions; ++axis) product *= degree + 1;
    return product;
  }

  KERAS_GDL_HOST_DEVICE int control_points() const {
    int product = 1;
    for (int axis = 0; axis < dimensions; ++axis) product *= size[axis];
    return product;
  }

  // The number of knot intervals that cover [0, 1].
  KERAS_GDL_HOST_DEVICE int cells(int axis) const {
    return closed[axis] ? size[axis] : size[axis] - degree;
  }

  KERAS_GDL_HOST_DEVICE bool has_one_cell() const {
    for (int axis = 0; axis < dimensions; ++axis) {
      if (cells(axis) > 1) return false;
    }
    return true;
  }
};

template <typename T>
struct Location {
  int cell;    // The first control point; a valid index whatever the coordinate.
  T fraction;  // The place inside the cell, in [0, 1], or NaN.
  T slope;     // d fraction / d coordinate.
};

// Turns a coordinate into its place inside its cell, and returns the cell. An open axis
// clamps and a closed one wraps. The coordinate 1 lies at the right end of the last
// cell, which makes the derivative there the one from the left. `Value` is T or a SIMD
// vector of T, and `floor` rounds one down.
template <typename T, typename Value, typename Floor>
KERAS_GDL_HOST_DEVICE Value find_cell(const Spline& spline, int axis, Value& place,
                                      const Floor& floor) {
  const Value zero{}, one = zero + T(1), cells = zero + T(spline.cells(axis));
  if (spline.closed[axis]) {
    place -= floor(place);
  } else {
    place = place < zero ? zero : place > one ? one : place;
  }
  place *= cells;
  const Value whole = place >= zero ? floor(place) : zero;  // NaN gives zero.
  const Value cell = whole < cells ? whole : cells - one;
  place -= cell;
  return cell;
}

template <typename T>
struct ScalarFloor {
  KERAS_GDL_HOST_DEVICE T operator()(T value) const { return std::floor(value); }
};

template <typename T>
KERAS_GDL_HOST_DEVICE Location<T> locate(const Spline& spline, int axis, T coordinate) {
  const bool is_clamped = !spline.closed[axis] && (coordinate < 0 || coordinate > 1);
  const T cell = find_cell<T>(spline, axis, coordinate, ScalarFloor<T>());
  return {int(cell), coordinate, is_clamped ? T(0) : T(spline.cells(axis))};
}

// Writes the degree + 1 uniform B-spline pieces at `fraction`, by the Cox-de Boor
// recurrence. `Value` is T or a SIMD vector of T.
template <typename T, typename Value>
KERAS_GDL_HOST_DEVICE void evaluate_pieces(int degree, Value fraction, Value* pieces) {
  pieces[0] = T(1) - fraction;
  pieces[1] = fraction;
  for (int order = 2; order <= degree; ++order) {
    const T inverse = T(1) / T(order);
    pieces[order] = fraction * pieces[order - 1] * inverse;
    for (int s = order - 1; s > 0; --s) {
      pieces[s] = ((fraction + T(order - s)) * pieces[s - 1] +
                   (T(s + 1) - fraction) * pieces[s]) *
                  inverse;
    }
    pieces[0] = (T(1) - fraction) * pieces[0] * inverse;
  }
}

// Writes the pieces' derivatives: differences of the pieces one degree lower.
template <typename T, typename Value>
KERAS_GDL_HOST_DEVICE void differentiate_pieces(int degree, Value fraction,
                                                Value* slopes) {
  slopes[0] = Value{} + T(1);
  if (degree > 1) evaluate_pieces<T>(degree - 1, fraction, slopes);
  slopes[degree] = slopes[degree - 1];
  for (int s = degree - 1; s > 0; --s) slopes[s] = slopes[s - 1] - slopes[s];
  slopes[0] = -slopes[0];
}

// The basis at one coordinate. Terms are numbered with axis 0 varying fastest.
template <typename T>
class EdgeBasis {
 public:
  KERAS_GDL_HOST_DEVICE EdgeBasis(const Spline& spline, const T* coordinates)
      : dimensions_(spline.dimensions), order_(spline.degree + 1) {
    for (int axis = 0; axis < dimensions_; ++axis) {
      const Location<T> at = locate(spline, axis, coordinates[axis]);
      evaluate_pieces<T>(spline.degree, at.fraction, pieces_[axis]);
      differentiate_pieces<T>(spline.degree, at.fraction, slopes_[axis]);
      for (int s = 0; s < order_; ++s) slopes_[axis][s] *= at.slope;
    }
  }

  // The derivative of one term's weight along one axis.
  KERAS_GDL_HOST_DEVICE T derivative(int term, int along) const {
    T product = 1;
    for (int axis = 0; axis < dimensions_; ++axis, term /= order_) {
      const int s = term % order_;
      product *= axis == along ? slopes_[axis][s] : pieces_[axis][s];
    }
    return product;
  }

 private:
  int dimensions_;
  int order_;
  T pieces_[kMaxDimensions][kMaxDegree + 1];
  T slopes_[kMaxDimensions][kMaxDegree + 1];
};

}  // namespace keras_gdl

#endif  // KERAS_GDL_BASIS_H_
