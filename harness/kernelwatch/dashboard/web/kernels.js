// Shows the kernels of a command or a library: which of them changed, and each one's share of the time.

const KERNELS_SHOWN = 12;
const SPARK_POINTS = 50;

// Returns the launches and seconds of each kernel, by name. Only a command's case has them.
function kernelTimes(track, point) {
  const rows = (point?.value != null && track.breakdowns && lastBefore(track.breakdowns, point.place)) || [];
  return new Map(rows.map(([number, launches, nanoseconds]) => [track.timedKernels[number], { launches, seconds: nanoseconds / 1e9 }]));
}

// Returns a point's kernels by their newest names. A library's kernel or a copy has a time, and no resources.
function kernelsByName(track, point, chip) {
  const times = chipOf(point?.timedOn ?? "") === chip ? kernelTimes(track, point) : new Map();
  const built = new Map(kernelsOf(point, chip).map((kernel) => [kernel.name, kernel]));
  return new Map(distinct([...times.keys(), ...built.keys()]).map((name) => (
    [built.has(name) ? newestName(built.get(name)) : name, { name, kernel: built.get(name), time: times.get(name) }]
  )));
}

function kernelPills({ then, now }, notes, hasEarlier) {
  const own = notes.filter((note) => note.kernel === (now ?? then).name);
  const speed = then?.time && own.find((note) => note.metric === "throughput" && note.verdict);
  // Of the kernels of other libraries only the longest are listed, so one may just have dropped off the list.
  if (!now) return then.kernel && pill("−", "Removed", "plain");
  if (!then) return hasEarlier && now.kernel && pill("+", "Added", "plain");
  const worse = own.filter((note) => note.metric !== "throughput" && REGRESSIONS.includes(note.state));
  return [
    speed && (speed.verdict === "slower" ? pill("▼", "Slower", "bad") : pill("▲", "Faster", "good")),
    ...distinct(worse.map((note) => note.metric)).map((metric) => pill("▼", capital(metric), "bad")),
    own.some((note) => note.state === "suspect") && statePill("suspect"),
    then.kernel?.code && now.kernel?.code && then.kernel.code !== now.kernel.code && pill("", "Code changed", "plain"),
    then.name !== now.name && (own.some((note) => note.state === "retuned") ? statePill("retuned") : pill("→", "Renamed", "plain")),
  ];
}

// Returns the table of kernels at `points[index]`, beside the last point that had any. It is null for a lone kernel.
function kernelsView(track, points, index, chip, notes) {
  const point = points[index];
  const earlier = points.findLast((other, at) => at < index && kernelsOf(other, chip).length);
  const isComparable = earlier?.build.toolchain === point.build?.toolchain;
  const [before, after] = [isComparable && earlier, point].map((each) => kernelsByName(track, each || null, chip));
  const names = distinct([...after.keys(), ...before.keys()]);
  if (names.length < 2 || !after.size) return null;
  const here = notes.filter((note) => !note.arch || chipOf(note.arch) === chip);
  const rows = names.map((key) => ({ key, then: before.get(key), now: after.get(key) }))
    .map((row) => ({ ...row, pills: [kernelPills(row, here, before.size > 0)].flat().filter(Boolean) }));
  const weight = (row) => row.pills.some((each) => each.matches(".bad")) * 2 + (row.pills.length > 0);
  rows.sort((a, b) => weight(b) - weight(a) || (b.now?.time?.seconds ?? 0) - (a.now?.time?.seconds ?? 0));
  const total = rows.reduce((sum, row) => sum + (row.now?.time?.seconds ?? 0), 0);
  const recent = points.slice(Math.max(0, index + 1 - SPARK_POINTS), index + 1).map((each) => kernelsByName(track, each, chip));
  const lead = leadMetric();
  const resource = (side) => side?.kernel?.metrics[lead.name];
  const [read, unit] = total ? [(side) => side?.time?.seconds, "seconds"] : [resource, lead.unit];
  const moved = (value, unitOf) => ({ then, now }) => {
    const [old, current] = [value(then), value(now)];
    return old != null && current != null && old !== current ? fromTo(old, current, unitOf) : quantity(current ?? old, unitOf);
  };
  const link = (row) => caseLink(track.case, { runner: track.runner, arch: chip, at: idOf(mainline.commits[point.place]), kernel: row.key }, (row.now ?? row.then).name);
  return h(".kernels",
    table("Kernels of the case", [
      { head: "Kernel", kind: "lead", cell: (row) => [link(row), " ", joined(row.pills, " "), row.now && row.then && row.then.name !== row.now.name && h("p.quiet", "was ", breakable(row.then.name))] },
      total > 0 && { head: "Share of the time", kind: "gauge", cell: ({ now }) => now?.time && h("span", bar(now.time.seconds, total), h("span.number", percent(now.time.seconds / total))) },
      total > 0 && { head: "Time", unit: `on ${point.timedOn}`, kind: "number", cell: moved(read, unit) },
      total > 0 && { head: "Launches", kind: "number", cell: moved((side) => side?.time?.launches) },
      { ...metricColumn(lead, moved(resource)), unit: `on ${chip}` },
      { head: "History", kind: "trend", unit: total ? "of the time" : `of the ${lead.title}`, cell: (row) => sparkline(recent.map((kernels) => read(kernels.get(row.key)) ?? null), unit) },
    ], rows, KERNELS_SHOWN),
    h("p.quiet.aside",
      before.size > 0 && ["Changes are from ", commitLink(mainline.commits[earlier.place]), ". "],
      total > 0 && "These times are from one run of each commit. Only Slower and Faster come from a rematch.",
      !total && point.value != null && !point.build.isCommand && "This case is timed as a whole. Watch it as a command for each kernel's time."));
}
