// Shows a story, which is the explanation of a change: its causes, counters, instruction mix and SASS diff.

function diffLine(text) {
  const tag = text.startsWith("@@") ? "span.hunk" : { "+": "ins", "-": "del" }[text[0]] ?? "span";
  return h(tag, text || h("br"));
}

function mixTable(mix) {
  const counts = (pair) => pair && (pair[0] === pair[1] ? `${pair[0]}` : `${pair[0]} → ${pair[1]}`);
  return table("Instruction mix", [
    { head: "Instructions", cell: (row) => row.what, kind: "lead" },
    { head: "Whole kernel", cell: (row) => counts(row.whole), kind: "number" },
    mix.some((row) => row.main_loop) && { head: "Main loop", cell: (row) => counts(row.main_loop), kind: "number" },
  ], mix);
}

// The last two columns are the figures before and after.
function countersFigure([title, head, rows]) {
  const columns = head.map((name, at) => ({
    head: capital(name), kind: at >= head.length - 2 ? "number" : at === 0 && "lead",
    cell: (row) => (name === "line" ? h("code.name", breakable(row[at])) : row[at]),
  }));
  return h("figure.mix.counters", h("figcaption", title), table(title, columns, rows));
}

function storyView(story) {
  const diff = story.diff.replace(/\n$/, "").split("\n").map(diffLine);
  return h(".story",
    h("ol.causes", story.causes.map((cause) => h("li", prose(cause)))),
    story.limit && h("p.limit", story.limit),
    story.tables.map(countersFigure),
    story.diff && h("figure.code",
      h("figcaption", "SASS diff"),
      h("pre.diff", { tabindex: 0, role: "region", "aria-label": "SASS diff" }, h("code", diff))),
    story.mix.length > 0 && h("figure.mix", h("figcaption", "Instruction mix"), mixTable(story.mix)));
}

// Groups the notes that have a story by its first cause, ignoring the numbers, which differ between architectures.
function byFirstCause(notes, stories) {
  const explained = notes.filter((note) => note.story != null);
  const builds = [...groupBy(explained, (note) => `${note.case} ${note.arch}`).values()].map(([worst]) => worst);
  return [...groupBy(builds, (note) => stories[note.story].causes[0].replace(/\d/g, "")).values()];
}

// Returns a note's further details, as one sentence each.
function remarks(note) {
  const link = (place) => commitLink(mainline.commits[place]);
  const [first, last] = note.range ?? [];
  const creep = note.creep?.map(([place, ratio]) => [link(place), ratio && ` ${change(1, ratio)}`]);
  return [
    note.detail && (["status", "hazard"].includes(note.metric)
      ? h("pre.message", { tabindex: 0 }, note.detail)
      : h("p.quiet", capital(arrows(note.detail)))),
    creep && h("p.quiet", "A creep, over ", joined(creep, ", "), "."),
    note.range && last - first > 1 && h("p.quiet", "The step lies after ", link(first), " and no later than ", link(last), "."),
    !note.range && !creep && note.base < note.place - 1
      && h("p.quiet", "Compared with ", link(note.base), ": the cause is this commit or one between."),
    note.ended != null && h("p.quiet", { gone: "Removed, and not fixed, by ", cleared: "Cleared by ", accepted: "Listed as a known hazard by " }[note.state] ?? "Ended by ", link(note.ended), "."),
    note.undoes != null && h("p.quiet", "It ends the regression of ", link(note.undoes), `, which was: ${arrows(note.ends)}.`),
    note.accepted && h("p.quiet", `Accepted: ${note.accepted}.`),
  ];
}

// Says how to get the explanation of a change that has none stored. It is judged against the commit `base`.
function howToExplain(name, base, commit, isCommand) {
  const quoted = `'${name.replaceAll("'", "'\\''")}'`;
  return [
    h("p.quiet", `No explanation is stored. To print one, run this in a clone${isCommand ? ", on a machine with a GPU" : "; it needs no GPU"}:`),
    h("pre.message.how", { tabindex: 0 }, `kernelwatch compare ${idOf(base)} ${idOf(commit)} --explain --case ${quoted}`),
  ];
}

function issuesOf(notes) {
  const issues = notes.map((note) => note.issue).filter(Boolean);
  return [...groupBy(issues, (issue) => issue.number).values()].map(([issue]) => [issueLink(issue), issue.path && [", ", h("code", issue.path)]]);
}
