// Runs an exported model on a mesh, and prints the outputs as JSON.
//
//   npm install onnxruntime-node
//   node serve.mjs model.onnx mesh.json   # {"vertices": [[x, y, z], ...], "faces": [...]}
//
// For a browser, import "onnxruntime-web" and fetch the two files.
import { readFileSync } from "node:fs";
import * as ort from "onnxruntime-node";

const floats = (values, shape) => new ort.Tensor("float32", values, shape);
const indices = (values, shape) =>
  new ort.Tensor("int64", BigInt64Array.from(values, BigInt), shape);

// What `Graph.from_mesh` and `GraphDataset` make of one mesh.
function inputsOf({ vertices, faces }) {
  const count = vertices.length;
  const keys = new Set();
  for (const face of faces) {
    face.forEach((a, corner) => {
      const b = face[(corner + 1) % face.length];
      if (a !== b) keys.add(a * count + b).add(b * count + a);
    });
  }
  const sorted = Array.from(Float64Array.from(keys).sort());
  const edges = sorted.flatMap((key) => [key % count, Math.floor(key / count)]);
  return {
    positions: floats(vertices.flat(), [count, 3]),
    edges: indices(edges, [keys.size, 2]),
    nodes: floats(Array(count).fill(1), [count, 1]),
    graph_ids: indices(Array(count).fill(0), [count]),
    graph_sizes: indices([count], [1]),
  };
}

const [model, mesh] = process.argv.slice(2);
const session = await ort.InferenceSession.create(model);
const inputs = inputsOf(JSON.parse(readFileSync(mesh, "utf8")));
const feed = Object.fromEntries(session.inputNames.map((name) => [name, inputs[name]]));
const outputs = Object.entries(await session.run(feed)).map(([name, { dims, data }]) => [
  name,
  { shape: dims, values: Array.from(data, Number) },
]);
console.log(JSON.stringify(Object.fromEntries(outputs)));
