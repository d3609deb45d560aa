"""Laplacians, and the filters of spectral and locally connected networks."""
