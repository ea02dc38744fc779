// The family page shows a family's variants side by side at one commit.

const MOST_AXES_WIDTH = 460; // pixels

function axisValue(track, axis) {
  return track.axes.find(([name]) => name === axis)?.[1];
}

function variantName(track, without = null) {
  const axes = track.axes.filter(([name]) => name !== without);
  return axes.length || without ? axes.map((pair) => pair.join("=")).join(", ") : withinFamily(track.case, track.family);
}

function bar(value, most) {
  const filled = h("span");
  filled.style.width = `${Math.max(0, (100 * value) / most) || 0}%`;
  return h("span.bar", { "aria-hidden": "true" }, filled);
}

function variantPills({ track, point }, chip) {
  const isUnfixed = (note) => note.place <= point.place && !(note.ended <= point.place) && ["open", "fixed", "gone"].includes(note.state);
  const unfixed = track.notes.filter((note) => isUnfixed(note) && showsOn(note, chip));
  const isElsewhere = unfixed.every((note) => note.arch && chipOf(note.arch) !== chip);
  const failed = failurePills(point, chip);
  return [
    failed.length ? failed : unfixed.length > 0 && pill("▼", isElsewhere ? `Regression on ${unfixed[0].arch}` : "Regression", "bad"),
    distinct(kernelsOf(point, chip).flatMap((kernel) => kernel.hazards)).map((code) => pill("!", code, "warn")),
    point.build?.skipped && h("span.quiet", ` ${point.build.skipped}`),
  ];
}

// Lays the axes out as columns within one link. Returns null if the rows have different axes, or they would not fit.
function axisColumns(rows) {
  const names = rows[0].track.axes.map(([name]) => name);
  const widths = names.map((name) => 16 + 8 * Math.max(name.length, ...rows.map((row) => axisValue(row.track, name)?.length ?? Infinity)));
  const fits = widths.reduce((sum, width) => sum + width, 0) <= MOST_AXES_WIDTH;
  if (!names.length || !fits || rows.some((row) => row.track.axes.length !== names.length)) return null;
  const cells = (text) => h("span.axes", names.map((name, at) => h("span", { style: `--width: ${widths[at]}px` }, text(name))));
  return { head: cells((name) => name), of: (track) => cells((name) => [h("i", `${name}=`), axisValue(track, name), " "]) };
}

function variantsTable(rows, chip, link) {
  const timed = rows.filter((row) => row.point.value != null);
  const units = distinct(timed.map((row) => row.point.unit));
  const most = (unit) => Math.max(...timed.filter((row) => row.point.unit === unit).map((row) => row.point.value));
  const tops = new Map(units.map((unit) => [unit, most(unit)]));
  const baselines = distinct(rows.map((row) => row.point.share && row.point.build.baseline).filter(Boolean));
  const ran = timedOn(rows.map((row) => row.point)).join(", ");
  const column = (metric) => chip && metricColumn(metric, ({ point }) => {
    const count = kernelsOf(point, chip).length;
    const among = count > 1 && metric === leadMetric() && h("span.quiet", `${worstWord(metric)} of ${count} kernels: `);
    return count ? [among, metricCell(metric, worstKernel(point, chip, metric))] : "–";
  }, isTimedElsewhere(rows.map((row) => row.point), chip) && chip);
  // A command's tests do different work, so they are listed by their time, the longest first.
  const areTests = timed.length > 0 && timed.every(({ track, point }) => point.build?.isCommand && !track.axes.length);
  const longest = Math.max(...timed.map((row) => row.point.seconds));
  const rank = ({ track, point }) => (point.value == null ? Infinity : !areTests && (track.builds || track.higherIsBetter) ? -point.value : point.value);
  const sorted = [...rows].sort((a, b) => rank(a) - rank(b) || naturally(a.track.case, b.track.case));
  const axes = axisColumns(rows);
  return table("Variants", [
    { head: axes?.head ?? (areTests ? "Case" : "Variant"), kind: "lead", cell: (row) => [link(row.track, axes?.of(row.track) ?? variantName(row.track)), " ", variantPills(row, chip)] },
    areTests && {
      head: `Device time on ${ran}`, kind: "gauge",
      cell: ({ point }) => h("span", bar(point.seconds, longest), h("span.number", quantity(point.seconds, "seconds"))),
    },
    timed.length > 0 && !areTests && {
      head: distinct(timed.map((row) => measureName(row.track))).join(" or ") + (ran && ` on ${ran}`),
      unit: timed[0].track.builds || timed[0].track.higherIsBetter ? "higher is better" : units.length === 1 && "lower is better",
      kind: "gauge",
      cell: ({ point }) => h("span", bar(point.value, tops.get(point.unit)), h("span.number", quantity(point.value, point.unit))),
    },
    baselines.length > 0 && { head: "% of baseline", unit: baselines.join(", "), kind: "number", cell: ({ point }) => percent(point.share) },
    !areTests && timed.some((row) => row.point.seconds) && { head: "Time", unit: `on ${ran}`, kind: "number", cell: ({ point }) => quantity(point.seconds, "seconds") },
    ...shownMetrics(rows.flatMap((row) => kernelsOf(row.point, chip))).map(column),
  ], sorted);
}

async function familyPage(params) {
  const [all] = await Promise.all([load("cases"), loadMainline()]);
  const name = familyNamed(all, params.name);
  const family = site().families.find((each) => each.name === name);
  if (!family) throw new Problem("There is no family in the address.");
  const allTracks = await loadTracks(all.filter((row) => row.family === family.name));
  const fault = family.broken && h(".card.padded",
    h("p", pill("✕", capital(family.broken.summary), "bad"), " since ", commitLink(mainline.commits[family.broken.place])),
    h("pre.message", { tabindex: 0 }, family.broken.detail));
  if (!allTracks.length) return [heading(family.name), fault];
  const runner = chosenRunner(allTracks, params.runner);
  const tracks = allTracks.filter((track) => track.runner === runner);
  const commit = params.at ? findCommit(params.at) : mainline.commits[Math.max(...tracks.map(lastPlace))];
  const rows = tracks.map((track) => ({ track, point: pointAt(track, commit.place) })).filter((row) => row.point);
  const points = rows.map((row) => row.point);
  const chip = chosenChip(points, params.arch);
  const valuesOf = (axis) => distinct(rows.map((row) => axisValue(row.track, axis)).filter((value) => value != null));
  const axes = distinct(rows.flatMap((row) => row.track.axes.map(([name]) => name))).filter((axis) => valuesOf(axis).length > 1);
  const axis = axes.includes(params.axis) ? params.axis : "";
  const values = axis ? valuesOf(axis).sort(naturally) : [];
  const reference = [params.against, "default", "off", "plain", values[0]].find((value) => values.includes(value));
  const link = (track, text) => caseLink(track.case, { runner, at: idOf(commit), arch: chip }, text);
  const older = distinct(points.map((point) => point.place)).filter((place) => place !== commit.place);
  // The tests of a command with no axes have no variants to set side by side, so they share a table.
  const isCommand = rows.some((row) => row.point.build?.isCommand);
  const groups = [...groupBy(rows, (row) => (isCommand && !row.track.axes.length ? "" : row.track.group))].sort((a, b) => naturally(a[0], b[0]));
  const titled = (group, [{ track }]) => {
    if (!group) return isCommand ? "Cases" : track.builds ? "Variants" : "Benchmarks";
    return track.builds && !isCommand ? `Size: ${group}` : group;
  };
  const isElsewhere = isTimedElsewhere(points, chip);
  const shown = groups.map(([group, members]) => {
    const content = axis ? axisCosts(onChip(members, chip), axis, reference, chip, link) : variantsTable(members, chip, link);
    return content && section(titled(group, members), null, content);
  });
  const file = `${family.name}-${commit.hash.slice(0, 8)}`;
  const isUntimed = chip && points.every((point) => point.value == null);
  return [
    heading(breakable(family.name), h("p.quiet", joined([counted(rows.length, "case"), runner,
      architecturesShown(points, chip), isUntimed && "timing was not measured"], " · "))),
    unknown("runner", params.runner, [runner], runner),
    unknown("architecture", params.arch, chipsOf(points), chip),
    unknown("axis", params.axis, axes),
    axis && unknown(`value of ${axis}`, params.against, values, `the costs against ${reference}`),
    fault,
    h(".controls",
      commitPicker("Commit", "at", commit),
      choice("Runner", "runner", distinct(allTracks.map((track) => track.runner)).sort(naturally), runner),
      choice("Architecture", "arch", chipsOf(points), chip),
      axes.length > 0 && tabs("Cost of an axis", "axis", [["", "None"], ...axes.map((name) => [name, name])], axis, { against: null }),
      choice("Against", "against", values, reference),
      axis
        ? csvButton(`${file}-${axis}`, axisCsvColumns(), () => groups.flatMap(([, members]) => axisCsv(onChip(members, chip), axis, reference, chip)))
        : csvButton(file, pointColumns(), () => rows.flatMap((row) => csvRows(row.track, row.point)))),
    commitLine({ ...commit, author: "" }), // the values do not come from this commit's author alone
    axis && isElsewhere && notice(`Nothing ran on ${chip}, so these are the costs in resources. `,
      h("a", linkHere({ arch: null }), `Show the costs in time, on ${timedOn(points).join(", ")}`), "."),
    axis && !isElsewhere && points.some((point) => point.value != null)
      && h("p.quiet", "Each figure is the geometric mean over the pairs that differ in ", h("b", axis), " alone. They were timed separately, so a small difference may be noise."),
    older.length > 0 && h("p.quiet", "Where this runner has not measured that commit, the values are those of ",
      joined(older.slice(0, 3).map((place) => commitLink(mainline.commits[place])), ", "), older.length > 3 && " and others", "."),
    shown.some(Boolean) ? shown : nothing(rows.length
      ? `No two variants differ in ${axis} alone, with ${reference} as one of them.`
      : "This family had no case on this runner at that commit."),
  ];
}
