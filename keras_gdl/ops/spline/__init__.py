"""The continuous B-spline convolution, natively and in stock ops."""
