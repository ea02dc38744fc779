// Small pieces that several pages show. A state always has a sign and a word beside its colour.

const STATES = new Map([
  ["open", ["▼", "Regression", "bad"]],
  ["accepted", ["▽", "Accepted", "warn"]],
  ["fixed", ["▽", "Fixed since", "plain"]],
  ["gone", ["▽", "Removed since", "plain"]],
  ["fix", ["✓", "Fix", "good"]],
  ["dropped", ["−", "Removal", "plain"]],
  ["improved", ["▲", "Improved", "good"]],
  ["revert", ["↩", "Revert", "plain"]],
  ["trade-off", ["⇄", "Trade-off", "plain"]],
  ["suspect", ["?", "Suspect", "warn"]],
  ["cleared", ["?", "Cleared since", "plain"]],
  ["inconclusive", ["?", "Inconclusive", "warn"]],
  ["new-level", ["≠", "New level", "plain"]],
  ["retuned", ["⇢", "Retuned", "plain"]],
  ["minor", ["~", "Minor", "plain"]],
  ["added", ["+", "Kernel added", "plain"]],
  ["removed", ["−", "Kernel removed", "plain"]],
  ["renamed", ["→", "Kernel renamed", "plain"]],
  ["same", ["=", "Same speed", "plain"]],
  ["edit", ["+", "Code changed", "plain"]],
]);
const REGRESSIONS = ["open", "accepted", "fixed", "gone"];
// The states that a chart marks as not filed.
const UNFILED = ["dropped", "revert", "trade-off", "suspect", "cleared", "inconclusive", "retuned", "minor", "added", "removed", "renamed"];

function pill(sign, word, tone) {
  return h(`span.pill.${tone}`, sign && h("span", { "aria-hidden": "true" }, sign), word);
}

function statePill(state) {
  return pill(...STATES.get(state));
}

function bySeverity(notes) {
  const order = [...STATES.keys()];
  return [...notes].sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
}

// A long name may break at its separators, but not within GB/s, 16,384 or gemm.cu:43.
function breakable(name) {
  return name.split(/(?<=\/(?!s\b|SM)|,(?!\d)|<|::|\.(?=[a-z])(?!\w+:\d))|(?=[[(])/i).flatMap((part) => [part, h("wbr")]);
}

function withinFamily(name, family) {
  return name.startsWith(family) && name.length > family.length ? name.slice(family.length + 1) : name;
}

function caseLink(name, params = {}, text = name) {
  return h("a.name", { href: address("case", { id: name, ...params }) }, text instanceof Node ? text : breakable(text));
}

// Returns the parameters that take a case's page to a note, or to another commit on its runner and architecture.
function placeOf(note, commit) {
  return { runner: note.runner, arch: note.arch && chipOf(note.arch), at: idOf(commit) };
}

function commitLink(commit) {
  return h("a.mono", { href: address("commit", { id: idOf(commit) }) }, commit.hash.slice(0, 8));
}

function when(seconds) {
  const exact = isoTime(seconds);
  return h("time", { datetime: exact, title: exact }, ago(seconds));
}

function commitLine(commit) {
  return h("p.commit", commitLink(commit), " ", h("span.subject", commit.subject), " ", h("span.quiet.byline", joined(byline(commit), " · ")));
}

function byline(commit) {
  return [commit.author, commit.date > 0 && when(commit.date)];
}

function issueLink(issue) {
  return issue.url
    ? h("a.issue", { href: issue.url, rel: "noreferrer" }, `Issue #${issue.number}`)
    : h("span.issue", { title: issue.path }, `Local issue ${issue.number}`);
}

// Returns the size of a change as text, and the name of what changed.
function sizeOf(note) {
  if (note.before == null) {
    if (note.undoes != null) return [note.state === "fix" ? "Fixed" : "Gone", ""];
    const words = { status: "Broken", hazard: "Hazard", code: "Code", kernels: "Kernel", throughput: "Untimed" };
    return [note.state === "new-level" ? "New" : words[note.metric], ""];
  }
  // A command's rematch times only the launches that differ, so its figure is theirs, as in its summary.
  if (note.unit === "calls/s" && note.summary) return [change(note.after, note.before), "kernel time"];
  const exact = staticMetrics().find((metric) => metric.name === note.metric)?.title;
  return exact ? [signed(note.after - note.before), exact] : [change(note.before, note.after), note.metric];
}

function summaryOf(note) {
  if (note.summary) return arrows(note.summary);
  if (note.before == null) return "";
  return `${note.metric} ${change(note.before, note.after)} (${fromTo(note.before, note.after, note.unit)})${note.verdict ? `, ${note.verdict}` : ""}`;
}

// A summary that begins with a kernel's name keeps that name's case.
function summarySentence(note) {
  return note.metric === "kernels" ? summaryOf(note) : capital(summaryOf(note));
}

function whereOf(note) {
  return joined([note.arch, note.runner], ", ").join("");
}

// The height spans at least 25% of the largest value, so that noise is not magnified. A missing value leaves a gap.
function sparkline(values, unit) {
  const known = values.filter((value) => value != null);
  if (!known.length) return h("span.spark");
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const span = Math.max(most - least, 0.25 * Math.abs(most)) || 1;
  const x = (index) => (values.length > 1 ? 4 + (88 * index) / (values.length - 1) : 92).toFixed(1);
  const y = (value) => (12 - (18 * (value - (least + most) / 2)) / span).toFixed(1);
  const steps = values.map((value, index) => {
    if (value == null) return "";
    return values[index - 1] == null ? `M${x(index)} ${y(value)}h0` : `H${x(index - 0.5)}V${y(value)}H${x(index)}`;
  });
  const last = values.findLastIndex((value) => value != null);
  const label = `${fromTo(known[0], known.at(-1), unit)} over ${counted(values.length, "commit")}`;
  return h("svg.spark", { viewBox: "0 0 96 24", role: "img", "aria-label": label },
    h("path", { d: steps.join("") }),
    h("path.end", { d: `M${x(last)} ${y(values[last])}h0` }));
}

function rowPill(row) {
  if (row.removed) return pill("", "Removed", "plain");
  if (row.failing) return pill("✕", "Failing", "bad");
  return row.states.includes("open") && statePill("open");
}

function latestOf(row) {
  return quantity(row.trend.at(-1), row.unit);
}

function heading(title, ...more) {
  return h(".heading", h("h1", { tabindex: -1 }, title), more);
}

function section(title, aside, ...content) {
  return h("section", h(".title", h("h2", title), aside), content);
}

function nothing(...words) {
  return h("p.nothing", ...words);
}

function notice(...words) {
  return h("p.notice", { role: "note" }, ...words);
}

// Reports a value in the address that this page does not have. `shown` is what takes its place.
function unknown(what, wanted, known, shown) {
  return wanted && !known.includes(wanted) && notice(`There is no ${what} “${wanted}” here`, shown ? `, so this shows ${shown}.` : ".");
}

function eventItem(event) {
  return h("li",
    h("p", pill("◆", "Runner event", "warn"), " ", h("b", event.runner), " ", h("span.quiet", when(event.when))),
    h("p", arrows(event.what)),
    event.effects.map((effect) => h("p.quiet", breakable(arrows(effect)))));
}

// With a `chip`, a failure to build for another architecture is left out.
function failurePills(point, chip) {
  const others = (point.build?.targets ?? []).filter((target) => chip && chipOf(target.arch) !== chip && target.arch !== point.timedOn);
  const failures = point.failures.filter((failure) => !others.some((target) => target.failure === failure));
  return distinct(failures.map((failure) => failure.what)).map((what) => pill("✕", capital(what), "bad"));
}
