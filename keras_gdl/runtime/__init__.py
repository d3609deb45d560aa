"""Which path runs; building, caching and loading the C++ libraries."""
