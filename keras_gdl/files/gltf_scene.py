"""Where a glTF scene puts its meshes, as it stands before any animation."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from keras_gdl.files.gltf_buffers import Document, natural

INSTANCING = "EXT_mesh_gpu_instancing"


class Scene:
    def __init__(self, document: Document) -> None:
        self._document = document
        nodes = document.tree.get("nodes", [])
        self._parents: dict[int, int] = {}
        for parent, node in enumerate(nodes):
            for child in node.get("children", []):
                if self._parents.setdefault(natural(child), parent) != parent:
                    raise ValueError(f"it is damaged: node {child} has two parents")
        roots = [index for index in range(len(nodes)) if index not in self._parents]
        self._matrices: dict[int, np.ndarray] = {}
        for index in self._descendants(roots):
            above = self._matrices.get(self._parents.get(index, -1), np.eye(4))
            self._matrices[index] = above @ _local(nodes[index])
        if len(self._matrices) < len(nodes):
            raise ValueError("it is damaged: its nodes form a cycle")
        if document.tree.get("scenes"):
            scene = document.item("scenes", document.tree.get("scene", 0))
            roots = scene.get("nodes", [])
        # The nodes that show a mesh, with their matrices.
        self.shown = [
            (nodes[index], self._matrices[index])
            for index in self._descendants(roots)[::-1]
            if "mesh" in nodes[index]
        ]
        if not nodes:
            meshes = range(len(document.tree.get("meshes", [])))
            self.shown = [({"mesh": mesh}, np.eye(4)) for mesh in meshes]

    def copies(self, node: dict[str, Any]) -> int:
        return max(map(self._document.count, _instances(node).values()), default=1)

    def matrices(self, place: int, primitive: dict[str, Any], count: int) -> np.ndarray:
        """`[copies, 1 or count, 4, 4]`, which move a primitive's vertices."""
        node, matrix = self.shown[place]
        if "skin" in node and "JOINTS_0" in primitive["attributes"]:
            # The joints alone place a skinned mesh.
            return self._skinned(node["skin"], primitive["attributes"], count)[None]
        widths = {"TRANSLATION": 3, "ROTATION": 4, "SCALE": 3}
        instances = {
            name.lower(): self._document.array(index, widths[name], self.copies(node))
            for name, index in _instances(node).items()
            if name in widths
        }
        return (matrix @ _composed(self.copies(node), instances))[:, None]

    def _skinned(
        self, index: Any, attributes: dict[str, Any], count: int
    ) -> np.ndarray:
        document = self._document
        skin = document.item("skins", index)
        joints = np.stack([self._matrices[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            inverse = document.array(skin["inverseBindMatrices"], 16)[: len(joints)]
            joints = joints @ inverse.reshape(len(joints), 4, 4).swapaxes(1, 2)
        blend = np.zeros((count, 4, 4))
        for name in [name for name in attributes if name.startswith("JOINTS_")]:
            chosen = document.array(attributes[name], 4, count)
            weights = document.array(
                attributes[name.replace("JOINTS", "WEIGHTS")], 4, count
            )
            for joint, weight in zip(chosen.T, weights.T, strict=True):
                blend += weight[:, None, None] * joints[np.where(weight != 0, joint, 0)]
        total = blend[:, 3:, 3:]  # The weights' sum, which rounding takes off 1.
        return np.where(total != 0, blend / total, np.eye(4))

    def _descendants(self, roots: list[Any]) -> list[int]:
        """Each once: parents before their children, and the last child first."""
        found: dict[int, None] = {}
        stack = list(roots)
        while stack:
            node = self._document.item("nodes", index := stack.pop())
            if index not in found:
                found[index] = None
                stack += node.get("children", [])
        return list(found)


def _instances(node: dict[str, Any]) -> dict[str, Any]:
    return node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})


def _local(node: dict[str, Any]) -> np.ndarray:
    matrix = np.array(node.get("matrix", np.eye(4)), float).reshape(4, 4).T
    widths = {"translation": 3, "rotation": 4, "scale": 3}
    parts = {
        n: np.array(node[n], float).reshape(1, w)
        for n, w in widths.items()
        if n in node
    }
    return matrix @ _composed(1, parts)[0]


def _composed(count: int, parts: dict[str, np.ndarray]) -> np.ndarray:
    matrices = np.tile(np.eye(4), (count, 1, 1))
    if "rotation" in parts:
        rotations = parts["rotation"].astype(float)
        if not np.isfinite(rotations).all():
            raise ValueError("it is damaged: a rotation isn't finite")
        rotations[~rotations.any(axis=1), 3] = 1  # Some writers give zeros for none.
        matrices[:, :3, :3] = Rotation.from_quat(rotations).as_matrix()
    if "scale" in parts:
        matrices[:, :3, :3] *= parts["scale"][:, None]
    matrices[:, :3, 3] = parts.get("translation", 0)
    return matrices
