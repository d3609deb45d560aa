"""One graph and its data."""

import dataclasses
import functools
import math
import os
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from keras_gdl.arguments import check_integer, check_positive
from keras_gdl.files import reading, writing
from keras_gdl.graph import (
    arrays,
    conversion,
    mesh,
    neighbours,
)
from keras_gdl.graph import superpixels as slic

MAX_NODES = 2**31 - 2**20 - 1

# The features of graphs that have none. They take no memory.
_ONES = np.broadcast_to(np.float32(1), (MAX_NODES, 1))


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Graph:
    """An immutable, validated graph. Each argument becomes an attribute.

    Args:
        edges: `[E, 2]` rows of `(source, target)`, in any order. Duplicates and loops
            count. An undirected link is two edges.
        nodes: `[N, C]` features. Defaults to one constant feature, 1.
        positions: `[N, P]` coordinates.
        edge_weights: `[E]` similarities.
        pseudo: `[E, D]` pseudo-coordinates, if no layer is to compute them.
        num_nodes: Defaults to the length of the nodes' arrays, or else to the largest
            node in `edges` plus one.
        faces: `[F, corners]` polygons. They go into batches only on request.
        node_data: Your own arrays with `N` rows, by name. Each becomes a model input.
        edge_data: Likewise, with `E` rows.
        graph_data: Likewise, with a number or array for the whole graph.

    Example:

    >>> gdl.Graph([[0, 1], [1, 2]], positions=[[0, 0], [1, 0], [1, 1]])
    Graph(3 nodes, 2 edges; nodes [3, 1], positions [3, 2])
    """

    edges: np.ndarray
    nodes: np.ndarray
    positions: np.ndarray | None
    edge_weights: np.ndarray | None
    pseudo: np.ndarray | None
    num_nodes: int
    faces: np.ndarray | None
    node_data: Mapping[str, np.ndarray]
    edge_data: Mapping[str, np.ndarray]
    graph_data: Mapping[str, np.ndarray]

    def __init__(
        self,
        edges: Any,
        nodes: Any = None,
        positions: Any = None,
        edge_weights: Any = None,
        pseudo: Any = None,
        num_nodes: int | None = None,
        faces: Any = None,
        node_data: Mapping[str, Any] | None = None,
        edge_data: Mapping[str, Any] | None = None,
        graph_data: Mapping[str, Any] | None = None,
    ) -> None:
        def floats(name: str, values: Any, rank: int, finite: bool) -> Any:
            return (
                None if values is None else arrays.as_floats(name, values, rank, finite)
            )

        fields = vars(self)
        fields.update(
            edges=arrays.as_edges(edges),
            nodes=floats("nodes", nodes, 2, finite=False),
            positions=floats("positions", positions, 2, finite=True),
            edge_weights=floats("edge_weights", edge_weights, 1, finite=True),
            pseudo=floats("pseudo", pseudo, 2, finite=False),
            faces=None if faces is None else arrays.as_faces(faces),
            **_own_data(
                node_data=node_data, edge_data=edge_data, graph_data=graph_data
            ),
        )
        per_node = self._node_arrays()
        if num_nodes is None:
            lengths = [len(array) for array in per_node.values() if array.ndim]
            num_nodes = lengths[0] if lengths else int(self.edges.max(initial=-1)) + 1
        fields["num_nodes"] = check_integer("num_nodes", num_nodes, 0, MAX_NODES)
        _check_rows(per_node, self.num_nodes, "node")
        _check_rows(self._edge_arrays(), len(self.edges), "edge")
        arrays.check_indices("Edge", self.edges, self.num_nodes)
        if self.faces is not None:
            arrays.check_indices("Face", self.faces, self.num_nodes)
        fields["_has_features"] = nodes is not None
        if nodes is None:
            fields["nodes"] = _ONES[: self.num_nodes]

    @classmethod
    def from_mesh(cls, positions: Any, faces: Any, **fields: Any) -> Self:
        """The vertices of a mesh, linked both ways along its polygons' sides.

        Args:
            positions: `[N, P]` vertices.
            faces: `[F, corners]` polygons.
            **fields: Other arguments of `Graph`.

        Example:

        >>> gdl.Graph.from_mesh(np.eye(3), [[0, 1, 2]]).edges.tolist()
        [[1, 0], [2, 0], [0, 1], [2, 1], [0, 2], [1, 2]]
        """
        graph = cls([], positions=positions, faces=faces)
        edges = mesh.edges_of_faces(arrays.as_faces(graph.faces), graph.num_nodes)
        return graph.replace(edges=edges, **fields)

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        attributes: Sequence[str] = (),
        drop_invalid: bool = False,
        **fields: Any,
    ) -> Self:
        """Reads a mesh or a point cloud: OBJ, PLY, OFF, STL, glTF, XYZ, PCD or LAS.

        Vertices keep the file's order, polygons become triangles, and lines become
        edges. STL and glTF repeat vertices: those at one position are merged. A point
        cloud has no edges; see `from_points`. A table of points, as in XYZ, may also be
        named `.txt`, `.csv`, `.tsv`, `.asc` or `.pts`. PCD, LAS and LAZ need the
        `points` extra.

        Args:
            path: The file. Its extension, in either case, tells the format.
            attributes: Arrays of the vertices to keep, as `node_data`: `"normals"`,
                `"colors"` (floats in `[0, 1]`), or a property's name in the file.
            drop_invalid: Whether to leave out points that aren't finite, with their
                attributes, faces and edges.
            **fields: Other arguments of `Graph`.

        Raises:
            ValueError: If the file is empty, damaged or of another format, has geometry
                that isn't supported, or lacks one of the `attributes`.
        """
        names = [attributes] if isinstance(attributes, str) else attributes
        try:
            positions, faces, lines, data = reading.read(
                Path(path), names, drop_invalid
            )
        except ValueError as error:
            raise ValueError(f"Can't read {path}: {str(error).rstrip('.')}.") from error
        edges = mesh.edges_of_faces(faces, len(positions), lines)
        graph = cls(edges, positions=positions, faces=faces, node_data=data)
        if data and isinstance(fields.get("node_data", 0), Mapping | None):
            fields["node_data"] = {**data, **(fields["node_data"] or {})}
        return graph.replace(**fields) if fields else graph

    @classmethod
    def from_points(
        cls,
        positions: Any,
        k: int | None = None,
        radius: float | None = None,
        symmetric: bool = False,
        sigma: float | None = None,
        **fields: Any,
    ) -> Self:
        """Links each point to its nearest others. There are no loops.

        Args:
            positions: `[N, P]` points.
            k: How many neighbours send an edge to each point, if there are so many.
            radius: How far a neighbour may be. With `k` too, the nearest `k` count.
                A point at the very radius is inside, however its type rounded it.
            symmetric: Whether to add each edge's reverse, as a spectrum needs.
            sigma: Gives the edges the weights `exp(-distance² / (2 sigma²))`.
            **fields: Other arguments of `Graph`.

        Example:

        >>> gdl.Graph.from_points([[0.0], [1.0], [3.0]], k=1).edges.tolist()
        [[1, 0], [0, 1], [1, 2]]
        """
        points = arrays.as_floats("positions", positions, 2, finite=True)
        reach = math.inf if radius is None else check_positive("radius", radius)
        if k is not None:
            edges = neighbours.nearest(points, check_integer("k", k), reach)
            edges = mesh.symmetrized(edges, len(points)) if symmetric else edges
        elif radius is not None:
            edges = neighbours.within(points, reach)
        else:
            raise ValueError("Give `from_points` `k`, `radius` or both.")
        return cls._from_geometry(points, edges, sigma, fields)

    @classmethod
    def from_grid(
        cls,
        shape: Sequence[int],
        radius: int = 1,
        sigma: float | None = None,
        **fields: Any,
    ) -> Self:
        """The cells of an image or volume, in the order of `array.reshape(-1)`.

        A cell's position is its index, and it is linked to the other cells of the
        window around it.

        Args:
            shape: The number of cells along each axis.
            radius: How far the window reaches: 1 gives 3×3, and 2 gives 5×5.
            sigma: Gives the edges the weights `exp(-distance² / (2 sigma²))`.
            **fields: Other arguments of `Graph`.

        Example:

        >>> gdl.Graph.from_grid((28, 28), radius=2)
        Graph(784 nodes, 17172 edges; nodes [784, 1], positions [784, 2])
        """
        sizes = tuple(check_integer("shape", n) for n in np.atleast_1d(shape).tolist())
        edges = neighbours.on_grid(sizes, check_integer("radius", radius))
        cells = np.indices(sizes, np.float32).reshape(len(sizes), -1).T
        return cls._from_geometry(cells, edges, sigma, fields)

    @classmethod
    def from_image(
        cls, image: Any, superpixels: int = 75, compactness: float = 0.25, **fields: Any
    ) -> Self:
        """An image's SLIC superpixels, linked where they touch. Needs scikit-image.

        A node's features are its mean colour, and its position is its centre's
        `(row, column)`.

        Args:
            image: `[height, width]` or `[height, width, channels]`. Unsigned integers
                are scaled to `[0, 1]`.
            superpixels: About how many there are.
            compactness: Higher values make them squarer; lower ones follow the colours.
            **fields: Other arguments of `Graph`.
        """
        count = check_integer("superpixels", superpixels)
        compactness = check_positive("compactness", compactness)
        return cls(**{**slic.fields_of_image(image, count, compactness), **fields})

    @classmethod
    def from_adjacency(cls, matrix: Any, **fields: Any) -> Self:
        """An edge from `i` to `j`, weighted by `matrix[i, j]`, wherever that isn't 0.

        Args:
            matrix: `[N, N]`, as an array or a SciPy sparse matrix.
            **fields: Other arguments of `Graph`.

        Example:

        >>> graph = gdl.Graph.from_adjacency([[0, 3], [0, 0]])
        >>> graph.edges.tolist(), graph.edge_weights.tolist()
        ([[0, 1]], [3.0])
        """
        return cls(**{**conversion.fields_of_matrix(matrix), **fields})

    @classmethod
    def from_networkx(cls, graph: Any, **fields: Any) -> Self:
        """Converts a NetworkX graph. Nodes are numbered in its order.

        An undirected link becomes two edges. The attributes `features`, `pos`, `weight`
        and `pseudo` become `nodes`, `positions`, `edge_weights` and `pseudo`, and other
        numeric ones go into the `*_data` dicts. There `"atomic number"` becomes
        `atomic_number`, and a name that is taken, or no identifier, gets its level in
        front, as in `edge_label` or `node_1`. The graph's attributes choose first, and
        the edges' last.

        Args:
            graph: Any kind of NetworkX graph.
            **fields: Other arguments of `Graph`.
        """
        return cls(**{**conversion.fields_of_networkx(graph), **fields})

    def to_file(
        self, path: str | os.PathLike[str], like: str | os.PathLike[str] | None = None
    ) -> None:
        """Writes the points as PLY, LAS, LAZ or OBJ. The file appears only when whole.

        PLY holds the positions, the faces and all `node_data`. LAS and LAZ hold no
        faces, and need the `points` extra. Of the `node_data`, OBJ holds only `normals`
        and `colors`. Edges aren't written: those of a mesh follow from its faces.

        Args:
            path: The file. Its extension, in either case, tells the format.
            like: For LAS and LAZ, the file that the points came from, which may be
                `path` itself. Its header, its records and every dimension that isn't
                in `node_data` are kept. Other keys become extra dimensions.

        Raises:
            ValueError: If the graph is empty, has a value that the format can't hold,
                or has other points than `like`.
            OSError: If the file can't be written, as on a full disk.

        Example:

        >>> import tempfile
        >>> scan = gdl.Graph([], positions=np.eye(3), node_data={"part": [2, 2, 6]})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     scan.to_file(f"{folder}/scan.ply")
        ...     gdl.Graph.from_file(f"{folder}/scan.ply", "part").node_data["part"]
        array([2, 2, 6], dtype=int32)
        """
        source = None if like is None else Path(like)
        try:
            writing.write(
                Path(path), self.positions, self.faces, self.node_data, source
            )
        except ValueError as error:
            raise ValueError(f"Can't write {path}: {error}.") from error

    def to_adjacency(self) -> Any:
        """The `[N, N]` SciPy CSR array of the weights, which add up over duplicates."""
        return conversion.to_matrix(self.edges, self.edge_weights, self.num_nodes)

    def to_networkx(self) -> Any:
        """A `networkx.DiGraph`, or a `MultiDiGraph` if there are duplicate edges."""
        return conversion.to_networkx(self._arguments())

    def replace(self, **fields: Any) -> Self:
        """A graph with these arguments changed. It shares the other arrays."""
        arguments = self._arguments()
        resizes = any(fields.get(name) is not None for name in ("nodes", "positions"))
        if resizes or fields.get("node_data"):
            arguments["num_nodes"] = None
        graph = type(self)(**{**arguments, **fields})
        if self._origins and graph.num_nodes == self.num_nodes:
            keeps_edges = np.array_equal(graph.edges, self.edges)
            levels = ("node", "edge") if keeps_edges else ("node",)
            vars(graph)["_origins"] = {
                level: rows for level, rows in self._origins.items() if level in levels
            }
        return graph

    def subgraph(self, nodes: Any) -> Self:
        """These nodes, renumbered from 0, with the edges and faces among them.

        Every array is carried along, and the edges and faces keep their order.

        Args:
            nodes: Distinct indices, in the new order, or a boolean mask.

        Example:

        >>> path = gdl.Graph([[0, 1], [1, 2]], node_data={"part": [5, 6, 7]})
        >>> end = path.subgraph([2, 1])
        >>> end.edges.tolist(), end.node_data["part"].tolist()
        ([[1, 0]], [7, 6])
        """
        chosen = arrays.as_selection("nodes", nodes, self.num_nodes)
        numbers = np.full(self.num_nodes, -1)
        numbers[chosen] = np.arange(len(chosen))
        if len(repeated := chosen[numbers[chosen] != np.arange(len(chosen))]):
            raise ValueError(
                f"`nodes` must be distinct. Received: {repeated[0]} more than once. "
                "A mask must have the type bool."
            )
        edges = numbers[self.edges]
        kept = np.flatnonzero((edges[:, 0] >= 0) & (edges[:, 1] >= 0))
        faces = None if self.faces is None else numbers[self.faces]
        faces = None if faces is None else faces[(faces >= 0).all(axis=1)]
        return self._part(chosen, kept, edges[kept], faces)

    def __repr__(self) -> str:
        named = {**self._node_arrays(), **self._edge_arrays(), **self.graph_data}
        shapes = ", ".join(f"{name} {list(a.shape)}" for name, a in named.items())
        return f"Graph({self.num_nodes} nodes, {len(self.edges)} edges; {shapes})"

    def __reduce__(self) -> tuple[Any, tuple[()]]:
        return functools.partial(type(self), **self._arguments()), ()

    @classmethod
    def _from_geometry(
        cls, points: Any, edges: np.ndarray, sigma: float | None, fields: dict[str, Any]
    ) -> Self:
        if sigma is not None:
            weights = neighbours.gaussian(points, edges, check_positive("sigma", sigma))
            fields = {"edge_weights": weights, **fields}
        return cls(**{"edges": edges, "positions": points, **fields})

    @classmethod
    def _unchecked(cls, fields: dict[str, Any]) -> Self:
        """From all its arguments, as a graph has held them. No array is read."""
        graph = object.__new__(cls)
        own = vars(graph)
        own.update(fields)
        own["_has_features"] = fields["nodes"] is not None
        if fields["nodes"] is None:
            own["nodes"] = _ONES[: fields["num_nodes"]]
        for name in ("node_data", "edge_data", "graph_data"):
            own[name] = types.MappingProxyType(fields[name])
        return graph

    def _part(
        self, nodes: np.ndarray, links: np.ndarray, edges: np.ndarray, faces: Any = None
    ) -> Self:
        """The arrays' rows `nodes` and `links`, with these new `edges` and `faces`."""

        def take(array: Any, rows: np.ndarray) -> Any:
            if isinstance(array, dict):
                return {name: take(each, rows) for name, each in array.items()}
            return None if array is None else arrays.sealed(array.take(rows, axis=0))

        fields = self._arguments()
        for name in ("nodes", "positions", "node_data"):
            fields[name] = take(fields[name], nodes)
        for name in ("edge_weights", "pseudo", "edge_data"):
            fields[name] = take(fields[name], links)
        faces = None if faces is None else arrays.sealed(faces)
        fields.update(edges=arrays.sealed(edges), faces=faces, num_nodes=len(nodes))
        graph, rows = self._unchecked(fields), {"node": nodes, "edge": links}
        if self._origins:
            vars(graph)["_origins"] = {k: a[rows[k]] for k, a in self._origins.items()}
        return graph

    @property
    def _origins(self) -> Mapping[str, np.ndarray]:
        """For a graph inside a `transform`, the row that each node and edge had before
        it. `subgraph` and `replace` pass that on."""
        return vars(self).get("_origins", {})

    def _arguments(self) -> dict[str, Any]:
        arguments = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        for name in ("node_data", "edge_data", "graph_data"):
            arguments[name] = dict(arguments[name])
        if not vars(self)["_has_features"]:
            arguments["nodes"] = None
        return arguments

    def _node_arrays(self) -> dict[str, np.ndarray]:
        return _present(nodes=self.nodes, positions=self.positions, **self.node_data)

    def _edge_arrays(self) -> dict[str, np.ndarray]:
        return _present(
            edge_weights=self.edge_weights, pseudo=self.pseudo, **self.edge_data
        )


def check_graph(graph: Any) -> Graph:
    if not isinstance(graph, Graph):
        raise TypeError(f"`graph` must be a Graph. Received: {type(graph).__name__}.")
    return graph


def _present(**named: np.ndarray | None) -> dict[str, np.ndarray]:
    return {name: array for name, array in named.items() if array is not None}


def _own_data(
    **groups: Mapping[str, Any] | None,
) -> dict[str, Mapping[str, np.ndarray]]:
    taken, result = set(arrays.RESERVED), {}
    for group, data in groups.items():
        if data is not None and not isinstance(data, Mapping):
            raise ValueError(
                f"`{group}` must be a dict of arrays. Received: {type(data).__name__}."
            )
        named = {}
        for name, values in (data or {}).items():
            if not (isinstance(name, str) and name.isidentifier()) or name in taken:
                raise ValueError(
                    f"The keys of `{group}` become input names, so each must be an "
                    f"identifier other than {sorted(taken)}. Received: {name!r}."
                )
            taken.add(name)
            named[name] = arrays.frozen(arrays.as_numbers(name, values))
        result[group] = types.MappingProxyType(named)
    return dict(result)


def _check_rows(named: dict[str, np.ndarray], count: int, per: str) -> None:
    for name, array in named.items():
        if array.shape[:1] != (count,):
            raise ValueError(
                f"`{name}` must have one row for each of the {count} {per}s. Received: "
                f"shape {array.shape}."
            )
