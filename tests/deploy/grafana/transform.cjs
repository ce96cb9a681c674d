// Runs a panel's transformations with Grafana's own code, on Prometheus's replies to its queries.
// Reads {"panel", "replies": {refId: result}} from standard input, and prints the panel's frames.
const fs = require("node:fs");
const grafana = require("@grafana/data");

globalThis.window = {}; // only now: while loading, the library would take it for a browser

// What Grafana's Prometheus data source makes of an instant query with "format": "table".
function table(refId, result, alone) {
  const labels = [...new Set(result.flatMap((series) => Object.keys(series.metric)))].sort();
  const field = (name, type, read) => ({ name, type, config: {}, values: result.map(read) });
  const fields = [
    field("Time", "time", (series) => series.value[0] * 1000),
    ...labels.map((label) => field(label, "string", (series) => series.metric[label] ?? "")),
    field(alone ? "Value" : `Value #${refId}`, "number", (series) => Number(series.value[1])),
  ];
  return { refId, fields, length: result.length };
}

// A stand-in: this one lives in Grafana's application, not in its libraries.
function partitionByValues([frame], options) {
  const keys = options.fields.map((name) => frame.fields.find((field) => field.name === name));
  const rows = new Map();
  for (let row = 0; row < frame.length; row++) {
    const name = keys.map((key) => `${key.name}=${key.values[row]}`).join(" ");
    rows.set(name, [...(rows.get(name) ?? []), row]);
  }
  return [...rows].map(([name, kept]) => ({
    name,
    length: kept.length,
    fields: frame.fields
      .filter((field) => !keys.includes(field))
      .map((field) => ({ ...field, values: kept.map((row) => field.values[row]) })),
  }));
}

const known = Object.values(grafana.standardTransformers);
grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(known)].map((transformer) => ({
    id: transformer.id,
    name: transformer.id,
    defaultOptions: transformer.defaultOptions,
    transformation: () => Promise.resolve(transformer),
  })),
);

async function apply(step, frames) {
  if (step.id === grafana.DataTransformerID.partitionByValues) {
    return partitionByValues(frames, step.options);
  }
  grafana.standardTransformersRegistry.get(step.id); // throws, where Grafana would skip the step
  return new Promise((next, error) =>
    grafana.transformDataFrame([step], frames).subscribe({ next, error }),
  );
}

async function main() {
  const { panel, replies } = JSON.parse(fs.readFileSync(0, "utf8"));
  const alone = panel.targets.length === 1;
  let frames = panel.targets.map(({ refId }) => table(refId, replies[refId], alone));
  for (const step of panel.transformations) {
    frames = await apply(step, frames);
  }
  const columns = (frame) =>
    Object.fromEntries(
      frame.fields.map((field) => [field.config.displayName ?? field.name, field.values]),
    );
  console.log(JSON.stringify(frames.map((frame) => ({ name: frame.name, columns: columns(frame) }))));
}

main();
