// Reads LAS, LAZ, PLY and tables of text. A reader returns the number of points, and a
// map from each attribute's name to a function that gives one point's value. So a fault
// in an attribute that the model doesn't take is no error.
const LAZ_PERF = "node_modules/laz-perf/lib/worker/";
importScripts(`${LAZ_PERF}laz-perf.js`);

async function readPoints(file) {
  const extension = file.name.split(".").pop().toLowerCase();
  if (["las", "laz"].includes(extension)) return readLas(await file.arrayBuffer());
  if (extension === "ply") return readPly(await file.arrayBuffer());
  if (["xyz", "txt", "csv", "tsv", "asc"].includes(extension)) return readText(await file.text());
  throw Error("its extension must be las, laz, ply, xyz, txt, csv, tsv or asc");
}

const keyOf = (name) => name.toLowerCase().replace(/\W/g, "_");
const decode = (buffer, start, end) => new TextDecoder("latin1").decode(buffer.slice(start, end));

function requireBytes(buffer, needed) {
  if (needed <= buffer.byteLength) return;
  throw Error(`it is truncated: it needs ${needed} bytes, and has ${buffer.byteLength}`);
}

// `count` records of `size` bytes. The result makes the getter of one of their fields.
function recordsOf(buffer, start, count, size, isLittleEndian = true) {
  requireBytes(buffer, start + count * size);
  const view = new DataView(buffer, start);
  return (type, offset) => {
    const get = view[`get${type}`].bind(view);
    return (point) => get(point * size + offset, isLittleEndian);
  };
}

async function readLas(buffer) {
  if (decode(buffer, 0, 4) !== "LASF") throw Error("it doesn't begin with LASF, as LAS does");
  requireBytes(buffer, 227);
  const header = new DataView(buffer);
  const [start, size] = [header.getUint32(96, true), header.getUint16(105, true)];
  requireBytes(buffer, start);
  const [format, isCompressed] = [header.getUint8(104) & 63, header.getUint8(104) > 127];
  if (format > 10) throw Error(`its point format must be 0 to 10, not ${format}`);
  const isVersion4 = header.getUint8(25) >= 4;
  const count = isVersion4 ? Number(header.getBigUint64(247, true)) : header.getUint32(107, true);
  const field = isCompressed
    ? recordsOf(await decompress(buffer, start, count, size), 0, count, size)
    : recordsOf(buffer, start, count, size);

  const columns = {};
  ["x", "y", "z"].forEach((name, axis) => {
    const [scale, offset] = [131, 155].map((place) => header.getFloat64(place + 8 * axis, true));
    const steps = field("Int32", 4 * axis);
    columns[name] = (point) => steps(point) * scale + offset;
  });
  const bits = (offset, first, width) => {
    const byte = field("Uint8", offset);
    return (point) => (byte(point) >> first) & (2 ** width - 1);
  };
  const isNew = format >= 6;
  columns.intensity = field("Uint16", 12);
  columns.return_number = isNew ? bits(14, 0, 4) : bits(14, 0, 3);
  columns.number_of_returns = isNew ? bits(14, 4, 4) : bits(14, 3, 3);
  columns.classification = isNew ? bits(16, 0, 8) : bits(15, 0, 5);
  if (isNew) columns.scan_angle = field("Int16", 18);
  else columns.scan_angle_rank = field("Int8", 16);
  columns.user_data = field("Uint8", 17);
  columns.point_source_id = field("Uint16", isNew ? 20 : 18);
  if (format !== 0 && format !== 2) columns.gps_time = field("Float64", isNew ? 22 : 20);
  const colors = { 2: 20, 3: 28, 5: 28, 7: 30, 8: 30, 10: 30 }[format];
  const channels = ["red", "green", "blue", ...(format >= 8 ? ["nir"] : [])];
  if (colors) channels.forEach((name, n) => (columns[name] = field("Uint16", colors + 2 * n)));
  return { count, columns: new Map(Object.entries(columns)) };
}

async function decompress(buffer, start, count, size) {
  // laz-perf reads past the end of a cut file. The points begin with their end's offset.
  requireBytes(buffer, start + 8);
  requireBytes(buffer, Number(new DataView(buffer).getBigInt64(start, true)) + 8);
  // Each file gets its own instance, whose memory is freed with it.
  const laz = await createLazPerf({ locateFile: (name) => LAZ_PERF + name });
  const records = new Uint8Array(count * size);
  try {
    const [file, record] = [laz._malloc(buffer.byteLength), laz._malloc(size)];
    laz.HEAPU8.set(new Uint8Array(buffer), file);
    const reader = new laz.LASZip();
    reader.open(file, buffer.byteLength);
    for (let point = 0; point < count; point++) {
      reader.getPoint(record);
      records.set(laz.HEAPU8.subarray(record, record + size), point * size);
    }
  } catch {
    throw Error("laz-perf can't decompress it: it is damaged, or has waveforms");
  }
  return records.buffer;
}

// PLY has two names for each type: these, and DataView's in lower case.
const PLY_TYPES = Object.entries({
  char: "Int8",
  uchar: "Uint8",
  short: "Int16",
  ushort: "Uint16",
  int: "Int32",
  uint: "Uint32",
  float: "Float32",
  double: "Float64",
});

function readPly(buffer) {
  const [header] = decode(buffer, 0, 65536).match(/^ply\s.*?\nend_header *\r?\n/s) ?? [];
  if (!header) throw Error("it has no PLY header, from `ply` to `end_header`");
  const [element, ...rest] = header.split(/^element\s+/m)[1]?.split("\n") ?? [""];
  if (!/^vertex\s+\d+\s*$/.test(element)) throw Error("its first element must be `vertex`");
  const count = Number(element.match(/\d+/));
  let size = 0;
  const properties = rest
    .filter((line) => line.startsWith("property"))
    .map((line) => {
      const [, given, name] = line.trim().split(/\s+/);
      const [, type] = PLY_TYPES.find(([a, b]) => [a, b.toLowerCase()].includes(given)) ?? [];
      if (!type) throw Error(`its vertices must have single numbers, not \`${line.trim()}\``);
      const offset = size;
      size += type.match(/\d+/) / 8;
      return { name: keyOf(name), type, offset };
    });
  if (/^format\s+ascii/m.test(header)) {
    const rows = linesOf(decode(buffer));
    const start = rows.findIndex(({ text }) => text.trim() === "end_header") + 1;
    if (rows.length < start + count) throw Error(`it is truncated: it needs ${count} vertices`);
    const names = properties.map(({ name }) => name);
    return tableOf(names, rows.slice(start, start + count));
  }
  const isLittleEndian = !/^format\s+binary_big_endian/m.test(header);
  const field = recordsOf(buffer, header.length, count, size, isLittleEndian);
  return { count, columns: new Map(properties.map((p) => [p.name, field(p.type, p.offset)])) };
}

function linesOf(text) {
  const lines = text.split(/\r\n?|\n/).map((text, n) => ({ line: n + 1, text }));
  return lines.filter(({ text }) => text.trim());
}

function cellsOf(text, separator) {
  const cells = separator ? text.split(separator) : text.trim().split(/\s+/);
  return cells.map((cell) => cell.replaceAll('"', "").trim());
}

function readText(text) {
  const rows = linesOf(text);
  // NumPy begins a header with `#`, and CloudCompare with `//`.
  const first = rows[0]?.text.replace(/^(#|\/\/)\s*/, "") ?? "";
  const separator = [";", ",", "\t"].find((mark) => first.includes(mark));
  const cells = cellsOf(first, separator);
  if (cells.some((cell) => isNaN(cell))) return tableOf(cells.map(keyOf), rows.slice(1), separator);
  const names = cells.map((_, n) => "xyz"[n] ?? `column_${n + 1}`);
  return tableOf(names, rows, separator);
}

function tableOf(names, rows, separator) {
  const cells = rows.map(({ line, text }) => {
    const row = cellsOf(text, separator);
    if (row.length === names.length) return row;
    throw Error(`line ${line} must have ${names.length} cells, and has ${row.length}`);
  });
  const column = (name, n) => (point) => {
    const cell = cells[point][n];
    if (/^(nan)?$/i.test(cell)) return NaN;
    if (!isNaN(cell)) return Number(cell);
    throw Error(`line ${rows[point].line} must have a number as \`${name}\`, not "${cell}"`);
  };
  return { count: rows.length, columns: new Map(names.map((x, n) => [x, column(x, n)])) };
}
