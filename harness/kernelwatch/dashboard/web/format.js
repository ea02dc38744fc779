// Formats numbers, units and dates as text.

const PREFIXES = new Map([
  ["seconds", [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]]],
  ["bytes", [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]],
]);
const DAY = 86400;

// Returns the divisor and the unit that suit a value of this size.
function scaleFor(value, unit) {
  const prefixes = PREFIXES.get(unit);
  return prefixes?.find(([size]) => Math.abs(value) >= size) ?? prefixes?.at(-1) ?? [1, unit ?? ""];
}

function figure(value) {
  const size = Math.abs(value);
  if (size >= 1e12) return value.toExponential(3);
  if (size >= 1e4) return Math.round(value).toLocaleString("en");
  return Number.isInteger(value) ? String(value) : size >= 999.95 ? value.toFixed(0) : value.toPrecision(4);
}

function quantity(value, unit) {
  if (value == null) return "–";
  const [scale, name] = scaleFor(value, unit);
  return `${figure(value / scale)} ${name}`.trim();
}

function fromTo(before, after, unit) {
  const [scale, name] = scaleFor(Math.max(Math.abs(before), Math.abs(after)), unit);
  return `${figure(before / scale)} → ${figure(after / scale)} ${name}`.trim();
}

function signed(value, digits = 0) {
  const text = Math.abs(value).toFixed(digits);
  return `${Number(text) === 0 ? "" : value < 0 ? "−" : "+"}${text}`;
}

function change(before, after) {
  if (!before) return signed(after - before);
  const moved = (after - before) / Math.abs(before);
  return moved >= 9 ? `×${Math.round(moved + 1)}` : `${signed(100 * moved, moved >= 1 ? 0 : 1)}%`;
}

function percent(share) {
  return share == null ? "–" : `${(100 * share).toFixed(1)}%`;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function arrows(text) {
  return text.replaceAll(" -> ", " → ");
}

// Causes quote source lines in `backticks`, where -> is C++ and must stay as it is.
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : breakable(arrows(part))));
}

function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

function isoTime(seconds) {
  const date = new Date(seconds * 1000);
  return Number.isNaN(date.getTime()) ? "" : date.toISOString().replace(".000", "");
}

function day(seconds) {
  return isoTime(seconds).slice(0, 10);
}

function age(seconds) {
  return Date.now() / 1000 - seconds;
}

function ago(seconds) {
  const passed = age(seconds);
  if (passed < -DAY || passed > 60 * DAY) return day(seconds);
  if (passed < 120) return "just now";
  const [size, noun] = passed < 7200 ? [60, "minute"] : passed < 2 * DAY ? [3600, "hour"] : [DAY, "day"];
  return `${counted(Math.floor(passed / size), noun)} ago`;
}
