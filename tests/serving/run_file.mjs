// node run_file.mjs PACKAGE MODEL, with a JSON list of feeds on the standard input.
import { readFileSync } from "node:fs";

const [name, model] = process.argv.slice(2);
const ort = await import(name);
const session = await ort.InferenceSession.create(readFileSync(model));
const results = [];
for (const arrays of JSON.parse(readFileSync(0, "utf8"))) {
  const feed = {};
  for (const input of session.inputNames) {
    const { type, shape, values } = arrays[input];
    const data = type === "int64" ? BigInt64Array.from(values, BigInt) : values;
    feed[input] = new ort.Tensor(type, data, shape);
  }
  const outputs = Object.entries(await session.run(feed)).map(([key, { dims, data }]) => [
    key,
    { shape: dims, values: Array.from(data, Number) },
  ]);
  results.push(Object.fromEntries(outputs));
}
console.log(JSON.stringify(results));
