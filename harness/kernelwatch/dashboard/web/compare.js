// The compare page shows any two commits, case by case. Only findings are verdicts, since separate timings may differ by noise.

const FINDINGS_SHOWN = 4;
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
  // The ends are the commits that the runner measured, which may be older than A and B.
  const [low, high] = [before?.place ?? a.place, after?.place ?? b.place].sort((one, other) => one - other);
  // A regression that both began and ended between the two commits is left out.
  const between = track.notes.filter((note) => note.place > low && note.place <= high
    && !(note.ended <= high) && !(note.undoes > low) && showsOn(note, chip));
  const ran = chipOf((after ?? before)?.timedOn ?? chip ?? "");
  const isTimedCodeSame = targetOf(before, ran)?.code && targetOf(after, ran)?.code && relationOf(before, after, [ran]) === "same";
  const isUnchanged = (note) => !["status", "kernels"].includes(note.metric) && (note.runner ? isTimedCodeSame : relation === "same");
  const found = bySeverity(between.filter((note) => !isUnchanged(note)));
  const isOwn = (note) => wasMeasured(track, note.place) || (!pointAt(track, note.place) && note.state === "dropped");
  const notes = found.filter(isOwn);
  const moved = relation !== "level" && isComparable(before, after) ? Math.log(after.value / before.value) : null;
  const skipped = distinct(found.filter((note) => !isOwn(note)).map((note) => note.place));
  return { track, before, after, relation, moved, isTimedCodeSame, notes, skipped, note: notes[0] };
}

// Returns "slower" or "faster" for a change of speed that shows in the rounded figure. The same code is neither,
// and nor is a change that every rematch found to be of the same speed.
function speedWord({ track, moved, isTimedCodeSame, notes }) {
  const name = measureName(track);
  const rematched = notes.filter((note) => note.metric === "throughput");
  if (rematched.length && rematched.every((note) => note.state === "same")) return "";
  if (isTimedCodeSame || Math.abs(moved) < 0.0005 || !["Throughput", "Time"].includes(name)) return "";
  return moved > 0 === (name === "Time") ? "slower" : "faster";
}

// Names the metric, where the summary does not.
function findingText(note) {
  return note.metric === "throughput" && note.summary && note.unit !== "calls/s" ? `throughput: ${summaryOf(note)}` : summaryOf(note);
}

function compareOrder(one, other) {
  const state = (row) => (row.note ? [...STATES.keys()].indexOf(row.note.state) : STATES.size);
  const relation = (row) => [...RELATIONS.keys()].indexOf(row.relation);
  return state(one) - state(other) || relation(one) - relation(other) || Math.abs(other.moved ?? 0) - Math.abs(one.moved ?? 0);
}

function compareTable(rows, chip, link) {
  const points = rows.flatMap((row) => [row.before, row.after]);
  const isTimed = points.some((point) => point?.value != null);
  const ran = timedOn(points).join(", ");
  const side = (head, name) => isTimed && {
    head, unit: ran && `on ${ran}`, kind: "number",
    cell: ({ [name]: point }) => (point?.failures.length && point.value == null ? failurePills(point) : quantity(point?.value, point?.unit)),
  };
  const column = (metric) => chip && metricColumn(metric, (row) => {
    const [before, after] = [row.before, row.after].map((point) => worstValue(point, chip, metric));
    if (before == null || after == null || before === after) return h("span.quiet", `${after ?? before ?? "–"}`);
    return h("b", `${before} → ${after}`);
  }, isTimedElsewhere(points, chip) && chip);
  const finding = (note) => h("li", statePill(note.state), " ", findingText(note),
    note.arch && chipOf(note.arch) !== chip && ` on ${note.arch}`, " ", commitLink(mainline.commits[note.place]));
  const verdict = ({ notes, skipped, relation }) => [
    notes.length ? h("ul.found", notes.slice(0, FINDINGS_SHOWN).map(finding)) : h("span.quiet", RELATIONS.get(relation) || "No finding"),
    notes.length > FINDINGS_SHOWN && h("details", h("summary", `${notes.length - FINDINGS_SHOWN} more`), h("ul.found", notes.slice(FINDINGS_SHOWN).map(finding))),
    skipped.length > 0 && h("p.quiet", "Another runner has findings at ", joined(skipped.map((place) => commitLink(mainline.commits[place])), ", "), ", which this one skipped."),
  ];
  const isConfirmed = (row) => row.notes.some((note) => note.verdict);
  return table("Comparison", [
    { head: "Case", kind: "lead", cell: link },
    side("At A", "before"),
    side("At B", "after"),
    isTimed && {
      head: "Change", unit: distinct(rows.map((row) => measureName(row.track).toLowerCase())).join(" or "), kind: "number",
      cell: (row) => (row.moved == null ? "–" : h(isConfirmed(row) ? "b" : "span.quiet", change(row.before.value, row.after.value), " ", h("small.word", speedWord(row)))),
    },
    ...shownMetrics(points.flatMap((point) => kernelsOf(point, chip))).map(column),
    { head: "Between them", kind: "between", cell: verdict },
  ], rows);
}

function compareColumns() {
  const side = (name) => [`commit_${name}`, `value_${name}`, `unit_${name}`, ...metricColumns(`_${name}`)];
  return ["case", "runner", "arch", ...side("a"), ...side("b"), "ratio", "relation", "finding"];
}

// Returns a row for the chosen architecture, and before it one for the architecture that was timed, if that is another.
function compareCsv(chosen, a, b, chip) {
  const ran = timedOn([chosen.before, chosen.after]).map(chipOf);
  return distinct([...ran, chip]).map((arch) => {
    const { track, before, after, relation, moved, notes } = arch === chip ? chosen : compared(chosen.track, a, b, arch);
    const isTimed = !ran.length || ran.includes(arch);
    const side = (name, point) => ({
      [`commit_${name}`]: point && mainline.commits[point.place].hash,
      ...(isTimed && point?.value != null && { [`value_${name}`]: point.value, [`unit_${name}`]: point.unit }),
      ...metricFields((metric) => worstValue(point, arch, metric), `_${name}`),
    });
    const own = notes.filter((note) => !note.arch || chipOf(note.arch) === arch);
    return {
      case: track.case, runner: track.runner, arch, ...side("a", before), ...side("b", after),
      ratio: isTimed && moved != null ? Math.exp(moved) : null, relation: RELATIONS.get(relation), finding: own.map(summaryOf).join("; "),
    };
  });
}

async function comparePage(params) {
  const [all] = await Promise.all([load("cases"), loadMainline()]);
  const b = params.b ? findCommit(params.b) : mainline.measured.at(-1);
  const a = params.a ? findCommit(params.a) : mainline.measured.findLast((commit) => commit.place < b.place) ?? b;
  remember({ a: idOf(a), b: idOf(b) }); // so that newer commits do not change what the address shows
  const family = familyNamed(all, params.family);
  const allTracks = await loadTracks(all.filter((row) => (family ?? row.family) === row.family));
  const runner = chosenRunner(allTracks, params.runner);
  const tracks = allTracks.filter((track) => track.runner === runner);
  const points = tracks.flatMap((track) => [pointAt(track, a.place), pointAt(track, b.place)]);
  const chip = chosenChip(points, params.arch);
  const rows = tracks.map((track) => compared(track, a, b, chip)).filter((row) => row.before || row.after).sort(compareOrder);
  const link = ({ track, note, after }) => caseLink(track.case, { runner, arch: chip, at: idOf(note ? mainline.commits[note.place] : after ? b : a) });
  const where = architecturesShown(points, chip);
  const results = h("");
  let matching = [];
  const box = filterBox("Search", params.q, (matches) => {
    matching = rows.filter((row) => matches(row.track.case));
    const kinds = groupBy(matching, (row) => row.relation);
    const tally = [...RELATIONS].filter(([name, words]) => words && kinds.has(name))
      .map(([name, words]) => `${kinds.get(name).length} ${words[0].toLowerCase()}${words.slice(1)}`);
    fill(results,
      h("p.quiet.aside", { role: "status" }, matching.length ? counted(matching.length, "case") : "No case matches.",
        matching.length > 0 && ` on ${joined([runner, where], ", ").join("")}`, tally.length > 0 && `: ${tally.join(", ")}`),
      matching.length > 0 && compareTable(matching, chip, link));
  });
  const end = (letter, commit, name) => {
    const places = distinct(rows.map((row) => row[name]?.place)).filter((place) => place != null);
    const older = places.filter((place) => place !== commit.place);
    return h(".card.padded", commitPicker(`Commit ${letter}`, letter.toLowerCase(), commit), commitLine(commit),
      older.length > 0 && h("p.quiet", older.length < places.length ? "Some cases were" : "It was", " not measured on this runner, so earlier values stand in, the newest from ",
        commitLink(mainline.commits[Math.max(...older)]), "."));
  };
  return [
    heading("Compare two commits", h("p.quiet", "The two were timed separately, so a difference with no finding beside it may be noise.")),
    unknown("runner", params.runner, [runner], runner),
    unknown("architecture", params.arch, chipsOf(points), chip),
    h(".ends", end("A", a, "before"), h("a.button", { id: "swap", ...linkHere({ a: idOf(b), b: idOf(a) }) }, "Swap"), end("B", b, "after")),
    a.place > b.place && h("p.quiet.aside", "A is the newer commit, so the changes run backwards. Findings are named as history has them."),
    h(".controls", box,
      choice("Family", "family", [["", "All"], ...distinct(all.map((row) => row.family))], family),
      choice("Runner", "runner", distinct(allTracks.map((track) => track.runner)).sort(naturally), runner),
      choice("Architecture", "arch", chipsOf(points), chip),
      csvButton(`${a.hash.slice(0, 8)}-${b.hash.slice(0, 8)}`, compareColumns(), () => matching.flatMap((row) => compareCsv(row, a, b, chip)))),
    results,
  ];
}
