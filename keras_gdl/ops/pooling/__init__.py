"""Clusters, and pooling over clusters and graphs."""
