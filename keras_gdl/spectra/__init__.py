"""The lowest modes of graphs, meshes and clouds, in NumPy and SciPy."""
