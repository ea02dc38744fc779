// Any two commits, case by case. Only findings are verdicts: two timings taken apart are not.

const RELATIONS = new Map([
  ["code", "Code changed"],
  ["level", "New level"],
  ["toolchain", "Other toolchain"],
  ["", ""],
  ["same", "Same code"],
  ["added", "Only in B"],
  ["removed", "Only in A"],
]);

function compared(track, a, b, chip) {
  const [before, after] = [pointAt(track, a.place), pointAt(track, b.place)];
  let relation = !before ? "added" : !after ? "removed" : "";
  if (before && after && before.level != null && after.level != null && before.level !== after.level) relation = "level";
  else if (targetOf(before, chip)?.code && targetOf(after, chip)?.code) relation = relationOf(before, after, [chip]);
  // What began and ended between the two makes no difference to them.
  const [low, high] = [Math.min(a.place, b.place), Math.max(a.place, b.place)];
  const between = track.notes.filter((note) => note.place > low && note.place <= high
    && !(note.ended <= high) && !(note.undoes > low) && chipOf(note.arch ?? chip ?? "") === (chip ?? ""));
  const notes = relation === "same" ? between.filter((note) => note.metric === "status") : between;
  const moved = relation !== "level" && isComparable(before, after) ? Math.log(after.value / before.value) : null;
  return { track, before, after, relation, moved, note: gravest(notes)[0] };
}

function compareOrder(one, other) {
  const state = (row) => (row.note ? [...STATES.keys()].indexOf(row.note.state) : STATES.size);
  const relation = (row) => [...RELATIONS.keys()].indexOf(row.relation);
  return state(one) - state(other) || relation(one) - relation(other) || Math.abs(other.moved ?? 0) - Math.abs(one.moved ?? 0);
}

function compareTable(rows, chip, link) {
  const isTimed = rows.some((row) => row.before?.value != null || row.after?.value != null);
  const side = (head, name) => isTimed && {
    head, kind: "number",
    cell: ({ [name]: point }) => (point?.failures.length && point.value == null ? failurePills(point) : quantity(point?.value, point?.unit)),
  };
  const resource = (head, unit, name) => chip && {
    head, unit, kind: "number",
    cell: (row) => {
      const [before, after] = [row.before, row.after].map((point) => resourcesOf(point, chip)?.[name]);
      if (before == null || after == null || before === after) return h("span.quiet", `${after ?? before ?? "–"}`);
      return h("b", `${before} → ${after}`);
    },
  };
  const verdict = ({ note, relation }) => (note
    ? [statePill(note.state), " ", commitLink(line.commits[note.place])]
    : h("span.quiet", RELATIONS.get(relation) || "No finding"));
  return table("Comparison", [
    { head: "Case", kind: "lead", cell: link },
    side("At A", "before"),
    side("At B", "after"),
    isTimed && {
      head: "Change", kind: "number",
      cell: (row) => (row.moved == null ? "–" : h(row.note?.before == null ? "span.quiet" : "b", change(row.before.value, row.after.value))),
    },
    resource("Registers", "per thread", "registers"),
    resource("Spills", "bytes", "spills"),
    resource("Occupancy", "warps/SM", "warps"),
    { head: "Between them", kind: "where", cell: verdict },
  ], rows);
}

function compareCsv({ track, before, after, relation, moved, note }, chip) {
  const side = (name, point) => ({
    [`commit_${name}`]: point && line.commits[point.place].hash,
    [`value_${name}`]: point?.value,
    [`unit_${name}`]: point?.value == null ? null : point.unit,
    [`registers_${name}`]: resourcesOf(point, chip)?.registers,
    [`spill_bytes_${name}`]: resourcesOf(point, chip)?.spills,
    [`warps_per_sm_${name}`]: resourcesOf(point, chip)?.warps,
  });
  return {
    case: track.case, runner: track.runner, arch: chip, ...side("a", before), ...side("b", after),
    ratio: moved == null ? null : Math.exp(moved), relation: RELATIONS.get(relation), finding: note && summaryOf(note),
  };
}

async function comparePage(params) {
  const [all] = await Promise.all([load("cases"), loadLine()]);
  const b = params.b ? findCommit(params.b) : line.measured.at(-1);
  const a = params.a ? findCommit(params.a) : line.measured.findLast((each) => each.place < b.place) ?? b;
  remember({ a: idOf(a), b: idOf(b) }); // so that the address means the same tomorrow
  const every = await loadTracks(all.filter((row) => (params.family ?? row.family) === row.family));
  const runner = chosenRunner(every, params.runner);
  const tracks = every.filter((each) => each.runner === runner);
  const points = tracks.flatMap((track) => [pointAt(track, a.place), pointAt(track, b.place)]);
  const chip = chosenChip(points, params.arch);
  const rows = tracks.map((track) => compared(track, a, b, chip)).filter((row) => row.before || row.after).sort(compareOrder);
  const link = ({ track, note, after }) => caseLink(track.case, { runner, at: idOf(note ? line.commits[note.place] : after ? b : a) });
  const results = h("");
  let found = [];
  const box = filterBox("Search", params.q, (matches) => {
    found = rows.filter((row) => matches(row.track.case));
    const kinds = groupBy(found, (row) => row.relation);
    const tally = [...RELATIONS].filter(([name, words]) => words && kinds.has(name))
      .map(([name, words]) => `${kinds.get(name).length} ${words[0].toLowerCase()}${words.slice(1)}`);
    fill(results,
      h("p.quiet.aside", { role: "status" }, found.length ? counted(found.length, "case") : "No case matches.",
        found.length > 0 && ` on ${joined([runner, chip], ", ").join("")}`, tally.length > 0 && `: ${tally.join(", ")}`),
      found.length > 0 && compareTable(found, chip, link));
  });
  const end = (letter, commit, name) => {
    const places = distinct(rows.map((row) => row[name]?.place)).filter((each) => each != null);
    const older = places.filter((place) => place !== commit.place);
    return h(".card.padded", commitPicker(`Commit ${letter}`, letter.toLowerCase(), commit), commitLine(commit),
      older.length > 0 && h("p.quiet", older.length < places.length ? "Some cases were" : "It was", " not measured on this runner, so earlier values stand in, the newest from ",
        commitLink(line.commits[Math.max(...older)]), "."));
  };
  return [
    heading("Compare two commits", h("p.quiet", "The two were timed separately, so a difference with no finding beside it may be noise.")),
    h(".ends", end("A", a, "before"), h("a.button", { id: "swap", href: here({ a: idOf(b), b: idOf(a) }) }, "Swap"), end("B", b, "after")),
    a.place > b.place && h("p.quiet.aside", "A is the newer commit, so the changes run backwards. Findings are named as history has them."),
    h(".controls", box,
      choice("Family", "family", [["", "All"], ...distinct(all.map((row) => row.family))], params.family),
      choice("Runner", "runner", distinct(every.map((each) => each.runner)).sort(naturally), runner),
      choice("Architecture", "arch", chipsOf(points), chip),
      csvButton(`${a.hash.slice(0, 8)}-${b.hash.slice(0, 8)}`, () => found.map((row) => compareCsv(row, chip)))),
    results,
  ];
}
