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

// One input for all the points, row by row. float32 would round map coordinates.
function valuesOf({ name, type, shape }, { count, columns }) {
  const numbered = Array.from({ length: shape[1] ?? 0 }, (_, n) => `${name}_${n}`);
  const keys = (GROUPS[name] ?? (shape.length > 1 ? numbered : [name])).map(keyOf);
  const values = new Float64Array(count * keys.length);
  const isWhole = type.includes("int");
  keys.forEach((key, n) => {
    const get = columns.get(key);
    if (!get) throw Error(`the model needs \`${key}\`, and it has only ${[...columns.keys()].join(", ")}`);
    for (let point = 0; point < count; point++) {
      const value = (values[point * keys.length + n] = get(point));
      if (isWhole ? Number.isInteger(value) : Number.isFinite(value) || name !== "positions") continue;
      const rule = isWhole ? "whole" : "finite";
      throw Error(`the model needs ${rule} numbers as \`${key}\`, and point ${point + 1} has ${value}`);
    }
  });
  if (name !== "colors") return values;
  // They are fractions, or levels of 8 or 16 bits.
  const top = values.reduce((a, b) => Math.max(a, b));
  return values.map((value) => value / (top < 1.001 ? 1 : top <= 255 ? 255 : 65535));
}

function tensorOf({ name, type, shape }, values, rows) {
  const width = shape[1] ?? 1;
  let data = rows.flatMap((row) => [...values.subarray(row * width, (row + 1) * width)]);
  if (name === "positions" && type === "float32") {
    // The model centres the points anyway, so this shift only saves their last digits.
    const origin = data.slice(0, 3).map((value) => 1000 * Math.trunc(value / 1000));
    data = data.map((value, n) => value - origin[n % 3]);
  }
  return new ort.Tensor(type, data, [rows.length, ...shape.slice(1)]);
}

// The grid of `TiledDataset`. A tile has the `rows` of its points, with those in its margin,
// and the places of its `own` among them.
function tilesOf(positions, low, high, size, margin) {
  const [alongX, alongY] = [0, 1].map((axis) => {
    const extent = high[axis] - low[axis];
    const count = Math.max(Math.ceil(extent / size), 1);
    const corner = low[axis] - (count * size - extent) / 2;
    return (point) =>
      [-margin, 0, margin].map((step) => {
        const place = (positions[3 * point + axis] - corner) / size + step / size;
        return Math.min(Math.max(Math.floor(place), 0), count - 1);
      });
  });
  const tiles = {};
  for (let point = 0; point < positions.length / 3; point++) {
    const [[left, column, right], [bottom, line, top]] = [alongX(point), alongY(point)];
    for (let x = left; x <= right; x++) {
      for (let y = bottom; y <= top; y++) {
        const { rows, own } = (tiles[`${x} ${y}`] ??= { rows: [], own: [] });
        if (x === column && y === line) own.push(rows.length);
        rows.push(point);
      }
    }
  }
  return Object.values(tiles).filter(({ own }) => own.length);
}

async function label(session, { file, size, margin }) {
  const points = await readPoints(file);
  if (!points.count) throw Error("it has no points");
  const inputs = session.inputMetadata;
  const values = Object.fromEntries(inputs.map((input) => [input.name, valuesOf(input, points)]));
  const { positions } = values;
  const [low, high] = [positions.slice(0, 3), positions.slice(0, 3)];
  positions.forEach((value, n) => {
    low[n % 3] = Math.min(low[n % 3], value);
    high[n % 3] = Math.max(high[n % 3], value);
  });

  const tiles = tilesOf(positions, low, high, size, margin);
  const labels = new Int32Array(points.count);
  for (const [number, { rows, own }] of tiles.entries()) {
    postMessage({ state: "busy", text: `${file.name}: tile ${number + 1} of ${tiles.length} …` });
    const feed = inputs.map((input) => [input.name, tensorOf(input, values[input.name], rows)]);
    const outputs = await session.run(Object.fromEntries(feed)).catch((error) => {
      throw Error(`the model failed on ${rows.length} points. Smaller tiles take less memory. ${error}`);
    });
    const { data, dims } = outputs[session.outputNames[0]];
    for (const place of own) {
      const scores = data.subarray(place * dims[1], (place + 1) * dims[1]);
      labels[rows[place]] = scores.indexOf(Math.max(...scores));
    }
  }
  return { name: file.name, positions, low, high, labels };
}

async function load() {
  const session = await ort.InferenceSession.create("model.onnx");
  const names = session.inputNames;
  if (names.includes("positions") && !names.includes("graph_sizes")) return session;
  throw Error(`it must take one graph's positions, as with one_graph=True. It takes ${names}.`);
}

const loading = load();
loading.then(
  () => postMessage({ state: "ready", text: "The model is ready." }),
  (error) => postMessage({ state: "broken", text: `Can't load model.onnx: ${error.message}` }),
);

onmessage = async ({ data }) => {
  const session = await loading;
  const start = performance.now();
  try {
    const scan = await label(session, data);
    const seconds = ((performance.now() - start) / 1000).toFixed(1);
    const text = `${scan.name}: ${scan.labels.length.toLocaleString()} points in ${seconds} s.`;
    postMessage({ state: "done", text, scan });
  } catch (error) {
    postMessage({ state: "error", text: `Can't label ${data.file.name}: ${error.message}.` });
  }
};
