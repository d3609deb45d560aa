"""Keras layers. Geometry layers make tensors, and convolutions consume them."""

from keras_gdl.layers.batch_normalization import BatchNormalization
from keras_gdl.layers.cartesian import Cartesian
from keras_gdl.layers.centered_positions import CenteredPositions
from keras_gdl.layers.chebyshev_conv import ChebyshevConv
from keras_gdl.layers.cluster_pooling import ClusterPooling
from keras_gdl.layers.cluster_unpooling import ClusterUnpooling
from keras_gdl.layers.coarse_graph import CoarseGraph
from keras_gdl.layers.degree_coordinates import DegreeCoordinates
from keras_gdl.layers.depthwise_spline_conv import DepthwiseSplineConv
from keras_gdl.layers.disk_clusters import DiskClusters
from keras_gdl.layers.distance import Distance
from keras_gdl.layers.farthest_point_clusters import FarthestPointClusters
from keras_gdl.layers.fixed_graph import FixedGraph
from keras_gdl.layers.fixed_spectrum import FixedSpectrum
from keras_gdl.layers.global_graph_pooling import GlobalGraphPooling
from keras_gdl.layers.graclus_clusters import GraclusClusters
from keras_gdl.layers.graph_normalization import GraphNormalization
from keras_gdl.layers.heat_diffusion import HeatDiffusion
from keras_gdl.layers.interpolation import Interpolation
from keras_gdl.layers.laplacian_spectrum import LaplacianSpectrum
from keras_gdl.layers.locally_connected import LocallyConnected
from keras_gdl.layers.mesh_edges import MeshEdges
from keras_gdl.layers.nearest_edges import NearestEdges
from keras_gdl.layers.point_pair import PointPair
from keras_gdl.layers.polar import Polar
from keras_gdl.layers.separable_spline_conv import SeparableSplineConv
from keras_gdl.layers.spectral_conv import SpectralConv
from keras_gdl.layers.spherical import Spherical
from keras_gdl.layers.spline_conv import SplineConv
from keras_gdl.layers.to_dense import ToDense
from keras_gdl.layers.vertex_normals import VertexNormals
from keras_gdl.layers.voxel_clusters import VoxelClusters

__all__ = [
    "BatchNormalization",
    "Cartesian",
    "CenteredPositions",
    "ChebyshevConv",
    "ClusterPooling",
    "ClusterUnpooling",
    "CoarseGraph",
    "DegreeCoordinates",
    "DepthwiseSplineConv",
    "DiskClusters",
    "Distance",
    "FarthestPointClusters",
    "FixedGraph",
    "FixedSpectrum",
    "GlobalGraphPooling",
    "GraclusClusters",
    "GraphNormalization",
    "HeatDiffusion",
    "Interpolation",
    "LaplacianSpectrum",
    "LocallyConnected",
    "MeshEdges",
    "NearestEdges",
    "PointPair",
    "Polar",
    "SeparableSplineConv",
    "SpectralConv",
    "Spherical",
    "SplineConv",
    "ToDense",
    "VertexNormals",
    "VoxelClusters",
]
