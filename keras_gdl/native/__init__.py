"""Builds, caches and loads the C++ libraries."""
