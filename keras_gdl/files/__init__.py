"""One reader for each format of meshes and point clouds. They return arrays."""
