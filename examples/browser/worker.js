// Labels each file that the page sends. In a worker, that doesn't freeze the page.
const RUNTIME = new URL("node_modules/onnxruntime-web/dist/", location).href;
importScripts(`${RUNTIME}ort.wasm.min.js`, "points.js");
ort.env.wasm.wasmPaths = RUNTIME;

// The inputs that `Graph.from_file` makes of several attributes.
const GROUPS = {
  positions: ["x", "y", "z"],
  colors: ["red", "green", "blue"],
  normals: ["nx", "ny", "nz"],
};

function tensorOf({ name, type, shape }, { count, columns }) {
  const numbered = Array.from({ length: shape[1] ?? 0 }, (_, n) => `${name}_${n}`);
  const keys = (GROUPS[name] ?? (shape.length > 1 ? numbered : [name])).map(keyOf);
  const missing = keys.find((key) => !columns.has(key));
  if (missing) {
    throw Error(`the model needs \`${missing}\`, and it has only ${[...columns.keys()].join(", ")}`);
  }
  // float32 would round map coordinates to half a metre.
  let values = new Float64Array(count * keys.length);
  keys.forEach((key, n) => {
    const get = columns.get(key);
    for (let point = 0; point < count; point++) values[point * keys.length + n] = get(point);
  });
  const require = (rule, isValid) => {
    const n = values.findIndex((value) => !isValid(value));
    if (n < 0) return;
    const [key, point] = [keys[n % keys.length], Math.floor(n / keys.length) + 1];
    throw Error(`the model needs ${rule} as \`${key}\`, and point ${point} has ${values[n]}`);
  };
  if (name === "positions") {
    require("finite numbers", Number.isFinite);
    // The model centres the points anyway, so a shift only saves digits.
    const origin = values.slice(0, 3);
    if (type !== "float64") values = values.map((value, n) => value - origin[n % 3]);
  }
  if (name === "colors") {
    const full = [1.001, 255].every((top) => values.some((value) => value > top)) ? 65535 : 255;
    if (values.some((value) => value > 1.001)) values = values.map((value) => value / full);
  }
  if (type.includes("int")) require("whole numbers", Number.isInteger);
  const data = type === "float64" ? values : Array.from(values);
  return new ort.Tensor(type, data, [count, ...shape.slice(1)]);
}

async function label(session, file) {
  const points = await readPoints(file);
  if (!points.count) throw Error("it has no points");
  const inputs = session.inputMetadata.map((input) => [input.name, tensorOf(input, points)]);
  const feed = Object.fromEntries(inputs);
  const [{ data, dims }] = Object.values(await session.run(feed));
  const labels = Int32Array.from({ length: points.count }, (_, point) => {
    const scores = data.subarray(point * dims[1], (point + 1) * dims[1]);
    return scores.indexOf(Math.max(...scores));
  });
  return { positions: feed.positions.data, labels };
}

async function load() {
  const session = await ort.InferenceSession.create("model.onnx");
  if (session.inputNames.some((name) => name.startsWith("graph_"))) {
    throw Error("it takes batches. Export it with one_graph=True");
  }
  return session;
}

const loading = load();
loading.catch((error) => postMessage({ error: `Can't load model.onnx: ${error.message}` }));

onmessage = async ({ data: file }) => {
  const session = await loading;
  const start = performance.now();
  try {
    const result = await label(session, file);
    postMessage({ ...result, name: file.name, seconds: (performance.now() - start) / 1000 });
  } catch (error) {
    postMessage({ error: `Can't label ${file.name}: ${error.message ?? error}.` });
  }
};
