// The case page shows one case over time, and what happened at the chosen commit.

const WINDOWS = [50, 200, 1000];
const DETAILS_HEIGHT = 280; // pixels of the chosen commit's panel that a click on the chart brings into view

// Returns the points with their notes and events. Those of a commit that this runner skipped go to its next point.
function markedPoints(track) {
  const points = pointsOf(track).map((point, index) => ({ ...point, index, notes: [], events: [] }));
  const at = (place) => (place >= points[0].place ? points.find((point) => point.place >= place) : null);
  for (const note of bySeverity(track.notes)) at(note.place)?.notes.push(note);
  for (const event of mainline.events) if (event.runner === track.runner) at(event.place ?? -1)?.events.push(event);
  for (const point of points) point.newlyFails = point.failures.length > 0 && !points[point.index - 1]?.failures.length;
  return points;
}

function fact(name, value, aside) {
  return h("", h("dt", name), h("dd", h("b", value), aside && h("span.quiet", aside)));
}

function facts(point, track, chip) {
  const count = kernelsOf(point, chip).length;
  const staticFact = (metric) => {
    const [value, remark] = metricFact(metric, worstKernel(point, chip, metric));
    const where = count > 1 ? `${worstWord(metric)} of ${count} kernels, on ${chip}` : `on ${chip}`;
    return fact(capital(metric.name), value, metric === leadMetric() ? where : remark);
  };
  const ran = point.ranAt != null ? commitLink(mainline.commits[point.ranAt]) : "another commit";
  return h("dl.facts",
    point.value != null && fact(measureName(track), quantity(point.value, point.unit),
      joined([point.timedOn && `on ${point.timedOn}`, point.low < point.high && figure(point.low) !== figure(point.high) && `quartiles ${figure(point.low)} to ${figure(point.high)}`], ", ")),
    point.seconds && fact("Time", quantity(point.seconds, "seconds"),
      [point.fresh ? "timed at this commit" : ["shared with ", ran], point.disturbed && ", disturbed"]),
    point.share && fact("Of baseline", percent(point.share), point.build.baseline),
    count > 0 && staticMetrics().map(staticFact));
}

function kernelsTable(point) {
  const rows = point.build.targets.flatMap((target) => target.kernels.map((kernel) => ({ target, kernel })));
  const metrics = shownMetrics(rows.map((row) => row.kernel));
  const column = (metric) => metricColumn(metric, ({ kernel }) => metricCell(metric, kernel));
  return rows.length > 0 && h("details",
    h("summary", "Each kernel and architecture"),
    table("Kernels", [
      { head: "Kernel", kind: "lead", cell: ({ kernel }) => [breakable(kernel.name), " ", kernel.hazards.map((code) => pill("!", code, "warn"))] },
      { head: "Architecture", cell: ({ target }) => target.arch },
      // The resources that a kernel uses come before what they allow.
      ...metrics.filter((metric) => metric.lowerIsBetter).map(column),
      { head: "Static shared", unit: "bytes", kind: "number", cell: ({ kernel }) => `${kernel.shared}` },
      ...metrics.filter((metric) => !metric.lowerIsBetter).map(column),
      { head: "Fingerprint", cell: ({ target }) => h("code", target.code.slice(0, 8)) },
    ], rows),
    h("p.quiet.aside", `Built with ${mainline.toolchains[point.build.toolchain]}.`));
}

// Returns the panel under the chart, which says what happened at the chosen commit.
async function stepView(point, points, track, chip) {
  const places = distinct([...point.notes.map((note) => note.place), point.place]);
  const pages = await Promise.all(places.map(loadNotes));
  const notes = bySeverity(pages.flatMap((page) => page.notes.filter((note) => isAbout(note, track))
    .map((note) => ({ ...note, story: page.stories[note.story] }))));
  const findings = notes.filter((note) => note.state !== "edit");
  const explained = notes.filter((note) => note.story);
  const isHere = (note) => showsOn(note, chip);
  const lead = explained.find((note) => isHere(note) && note.state === explained[0].state) ?? explained[0];
  const isShown = (note) => isHere(note) || note === findings[0] && !findings.some((other) => isHere(other) && other.state === note.state);
  const elsewhere = findings.filter((note) => !isShown(note));
  const isRematched = (note) => track.builds && note.metric === "throughput" && note.before != null;
  const item = (note, index, all) => h("li",
    h("p", statePill(note.state), " ", summarySentence(note),
      h("span.quiet", note.arch && ` on ${note.arch}`, isRematched(note) && ", in a rematch"),
      note.place !== point.place && [" at ", commitLink(mainline.commits[note.place])], note.issue && [" · ", issueLink(note.issue)]),
    remarks(all[index - 1]?.detail === note.detail ? { ...note, detail: "" } : note));
  const otherFailures = [...groupBy(point.failures, (failure) => failure.message).values()].map(([first]) => first)
    .filter((failure) => !findings.some((note) => note.detail === failure.message));
  const isQuiet = !isMarked(point) && !otherFailures.length && point.index > 0 && track.builds;
  const built = points.findLast((other) => other.index < point.index && other.build?.targets.some((target) => target.code));
  const kernels = point.build && kernelsView(track, points, point.index, chip, notes);
  return [
    commitLine(mainline.commits[point.place]),
    facts(point, track, chip),
    h("ul.findings",
      findings.filter(isShown).map(item),
      otherFailures.map((failure) => h("li",
        h("p", pill("✕", capital(failure.what), "bad")),
        h("pre.message", { tabindex: 0 }, joined([failure.message, failure.diagnosis], "\n")))),
      point.events.map(eventItem),
      point.newToolchain && h("li.quiet", "Another toolchain built it, so it is not compared with the commit before."),
      point.newLevel && !findings.some((note) => note.state === "new-level")
        && h("li", statePill("new-level"), " What is measured changed, so earlier values do not compare."),
      point.newCode && !lead && h("li", h("p.quiet", "The fingerprint changed here."),
        howToExplain(track.case, mainline.commits[built.place], mainline.commits[point.place], point.build.isCommand)),
      point.build?.skipped && h("li.quiet", `Skipped: ${point.build.skipped}`),
      isQuiet && h("li.quiet", "The same fingerprint as at the commit before.")),
    lead && [h("h3", lead.state === "edit" ? "What changed" : "Why", lead.arch && h("span.quiet", ` on ${lead.arch}`)), storyView(lead.story)],
    kernels && [h("h3", "Kernels"), kernels],
    elsewhere.length > 0 && h("details",
      h("summary", `${counted(elsewhere.length, "finding")} on other architectures`), h("ul.findings", elsewhere.map(item))),
    point.build && kernelsTable(point),
  ];
}

function stepsTable(points, choose) {
  const link = (point) => {
    const commit = mainline.commits[point.place];
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      choose(point);
      document.getElementById("step").focus();
    };
    return [h("a.mono", { ...linkHere({ at: idOf(commit) }), onclick }, commit.hash.slice(0, 8)), " ", commit.subject];
  };
  const what = (point) => {
    const [note] = point.notes;
    if (note) return [statePill(note.state), " ", summarySentence(note)];
    const runner = (point.events.length || point.newToolchain) && pill("◆", point.newToolchain ? "New toolchain" : "Runner event", "warn");
    return [failurePills(point), runner, point.newLevel ? statePill("new-level") : point.newCode && statePill("edit")];
  };
  return table("Marked commits", [
    { head: "Commit", kind: "lead", cell: link },
    { head: "Date", kind: "where", cell: (point) => day(mainline.commits[point.place].date) },
    { head: "What", kind: "prose", cell: what },
  ], points, 20);
}

async function casePage(params) {
  const [all] = await Promise.all([load("cases"), loadMainline()]);
  const named = all.find((row) => row.case === params.id) ?? all.find((row) => row.former?.includes(params.id));
  const tracks = await loadTracks(all.filter((row) => row.case === named?.case));
  if (!tracks.length) {
    // A broken manifest is a finding of a whole family.
    if (site().families.some((family) => family.name === params.id)) return familyPage({ ...params, name: params.id });
    throw new Problem(`There is no case “${params.id ?? ""}”.`);
  }
  const asked = params.at && findCommit(params.at);
  const reaching = tracks.filter((track) => asked && lastPlace(track) >= asked.place);
  const track = [...tracks.filter((track) => track.runner === params.runner), ...reaching, ...tracks][0];
  const points = markedPoints(track);
  const [chips, chip] = [chipsOf(points), chosenChip(points, params.arch)];
  const targets = distinct(points.map((point) => targetOf(point, chip))).filter((target) => target?.kernels.length > 1);
  const entries = targets.flatMap((target) => target.kernels);
  const renamed = new Map(points.flatMap((point) => kernelsOf(point, chip)).map((entry) => [entry.name, newestName(entry)]));
  const timed = track.timedKernels?.length > 1 ? track.timedKernels.map((name) => renamed.get(name) ?? name) : [];
  const kernels = distinct([...entries.map(newestName), ...timed]);
  const kernel = [renamed.get(params.kernel), params.kernel].find((name) => kernels.includes(name)) ?? "";
  const metrics = chartedMetrics(points.flatMap((point) => chips.map((name) => kernelOf(point, name, kernel))).filter(Boolean));
  const windows = [...WINDOWS.filter((size) => size < points.length).map((size) => [`${size}`, `${size}`]), ["all", "All"]];
  const shown = [params.show, "200", "all"].find((wanted) => windows.some(([value]) => value === wanted));
  const step = h("section.card.padded.step", { id: "step", tabindex: -1, "aria-label": "The chosen commit" });
  const up = h("a", "‹ ", breakable(track.family));
  const moved = h("");
  let current;
  const show = async (point) => {
    current = point;
    up.href = address("family", { name: track.family, runner: track.runner, arch: chip, at: idOf(mainline.commits[point.place]) });
    drawing.select(point);
    step.ariaBusy = "true";
    const content = await stepView(point, points, track, chip).catch(problemView);
    if (current === point) fill(step, content).ariaBusy = "false";
  };
  const choose = async (point, byClick) => {
    remember({ at: idOf(mainline.commits[point.place]) });
    fill(moved);
    await show(point);
    const hidden = step.getBoundingClientRect().top + Math.min(step.offsetHeight, DETAILS_HEIGHT) - innerHeight;
    if (byClick && hidden > 0) scrollBy(0, hidden);
  };
  const drawing = chart({ track, points, chips, chip, kernel, metrics }, Number(shown) || points.length, choose);
  const first = asked ? points.find((point) => point.place >= asked.place) : points.findLast((point) => point.notes[0]?.state === "open");
  await show(first ?? points.at(-1));
  if (asked && current.place !== asked.place) {
    fill(moved, notice(`${track.runner} has no result of this case at `, commitLink(asked), ", so this shows ",
      commitLink(mainline.commits[current.place]), current.place > asked.place ? ", the next commit that has one." : ", the last commit that has one."));
  }
  const marked = points.filter(isMarked).reverse();
  const direction = track.values && (track.higherIsBetter ? "higher is better" : "lower is better");
  const isUntimed = track.builds && points.every((point) => point.value == null);
  return [
    h("p.crumbs", up),
    heading(breakable(track.case),
      rowPill(all.find((row) => row.case === track.case && row.runner === track.runner)),
      h("p.quiet", joined([track.runner, counted(points.length, "measured commit"), direction,
        isUntimed ? "timing was not measured" : track.builds && `timed on ${timedOn(points).join(", ")}`], " · "))),
    unknown("runner", params.runner, [track.runner], track.runner),
    unknown("architecture", params.arch, chips, chip),
    unknown("kernel", params.kernel, [...kernels, ...renamed.keys()], "the whole case"),
    moved,
    h(".controls",
      choice("Runner", "runner", tracks.map((track) => track.runner), track.runner),
      choice("Architecture", "arch", chips, chip),
      choice("Kernel", "kernel", [["", `The one with ${worstWord(leadMetric())} ${leadMetric().title}`], ...kernels], kernel),
      windows.length > 1 && tabs("Commits shown", "show", windows, shown),
      csvButton(track.case, pointColumns(), () => points.flatMap((point) => csvRows(track, point)))),
    drawing.element,
    step,
    marked.length > 0 && section("Marked commits", null, stepsTable(marked, choose)),
  ];
}
