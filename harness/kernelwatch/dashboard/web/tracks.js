// Reads tracks. A point is what one case showed at one commit on one runner.

function lastBefore(changes, place) {
  let [low, high] = [0, changes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (changes[middle][0] <= place) low = middle + 1;
    else high = middle;
  }
  return changes[low - 1]?.[1] ?? null;
}

function makePoint(track, place, index) {
  if (track.values) {
    const value = track.values[index];
    const failures = value == null ? [{ what: "failed", message: "asv stores no reason." }] : [];
    const level = value == null ? null : lastBefore(track.levels, place);
    return { place, value, unit: track.unit, fresh: true, failures, level };
  }
  const build = lastBefore(track.builds, place);
  const failures = [build.failure, ...build.targets.map((target) => target.failure)].filter(Boolean);
  const point = { place, build, failures, value: null, unit: build.unit, level: build.level, timedOn: build.native };
  const timing = lastBefore(track.timings, place);
  if (!timing) return point;
  const [nanoseconds, quick, slow, share, ranAt, disturbed] = timing;
  const [value, low, high] = [nanoseconds, slow, quick].map((time) => (build.work ? build.work / time : null));
  return { ...point, value, low, high, seconds: nanoseconds / 1e9, share, ranAt, disturbed, fresh: ranAt === place };
}

// Returns the last point measured at or before a commit, or null if the case did not exist then.
function pointAt(track, place) {
  let [measured, index] = [null, -1];
  for (let at = 0; at < track.spans.length && track.spans[at] <= place; at += 2) {
    const count = Math.min(track.spans[at + 1], place - track.spans[at] + 1);
    [measured, index] = [track.spans[at] + count - 1, index + count];
  }
  if (measured == null) return null;
  const isGone = track.values
    ? track.removed && measured < place && index === track.values.length - 1
    : !lastBefore(track.builds, place);
  return isGone ? null : makePoint(track, measured, index);
}

// Returns every point, each with how it differs from the last one that could be built.
function pointsOf(track) {
  const points = [];
  let [built, level] = [null, null];
  for (let at = 0; at < track.spans.length; at += 2) {
    for (let step = 0; step < track.spans[at + 1]; step++) {
      const point = makePoint(track, track.spans[at] + step, points.length);
      point.newLevel = level != null && point.level != null && point.level !== level;
      level = point.level ?? level;
      if (point.build?.targets.some((target) => target.code)) {
        const relation = built && relationOf(built, point);
        point.newToolchain = relation === "toolchain";
        point.newCode = relation === "code";
        built = point;
      }
      points.push(point);
    }
  }
  return points;
}

// Returns "same", "code" or "toolchain". Fingerprints cannot be compared across toolchains.
function relationOf(one, other, chips = null) {
  if (one.build.toolchain !== other.build.toolchain) return "toolchain";
  const differs = (chip) => {
    const [before, after] = [one, other].map((point) => targetOf(point, chip)?.code);
    return before && after && before !== after;
  };
  return (chips ?? chipsOf([other])).some(differs) ? "code" : "same";
}

// A chip is an architecture without its suffix, so that sm_90 and sm_90a share one history.
function chipOf(arch) {
  return arch.replace(/[af]$/, "");
}

function chipsOf(points) {
  const builds = distinct(points.map((point) => point?.build).filter(Boolean));
  return distinct(builds.flatMap((build) => build.targets.map((target) => chipOf(target.arch)))).sort(naturally);
}

// Returns the wanted chip, or else the runner's own, or else the newest.
function chosenChip(points, wanted) {
  const chips = chipsOf(points);
  const native = points.findLast((point) => point?.build?.native)?.build.native;
  return chips.includes(wanted) ? wanted : native ? chipOf(native) : chips.at(-1);
}

// Returns the architectures that these points were timed on.
function timedOn(points) {
  return distinct(points.filter((point) => point?.value != null && point.timedOn).map((point) => point.timedOn));
}

// Tells whether the points have timings from another architecture than the chosen one.
function isTimedElsewhere(points, chip) {
  return timedOn(points).some((arch) => chipOf(arch) !== chip);
}

function architecturesShown(points, chip) {
  return isTimedElsewhere(points, chip) ? `timed on ${timedOn(points).join(", ")}, with the resources of ${chip}` : chip;
}

// A finding that needs a GPU is about what the runner ran, whichever architecture's resources are shown.
function showsOn(note, chip) {
  return !note.arch || Boolean(note.runner) || chipOf(note.arch) === chip;
}

function wasMeasured(track, place) {
  return pointAt(track, place)?.place === place;
}

function targetOf(point, chip) {
  return point?.build?.targets.findLast((target) => chipOf(target.arch) === chip);
}

function kernelsOf(point, chip) {
  return targetOf(point, chip)?.kernels ?? [];
}

// A kernel that was renamed or retuned keeps its history, under its newest name.
function newestName(kernel) {
  return kernel.newestName ?? kernel.name;
}

// Returns the kernel with this newest name, or with no name the one that is worst in the lead metric.
function kernelOf(point, chip, name) {
  return name ? kernelsOf(point, chip).find((kernel) => newestName(kernel) === name) : worstKernel(point, chip, leadMetric());
}

// Returns the wanted runner, or else the one that has the best data for most of these cases.
function chosenRunner(tracks, wanted) {
  if (tracks.some((track) => track.runner === wanted)) return wanted;
  const leads = [...groupBy(tracks, (track) => track.case).values()].map(([first]) => first);
  const present = leads.filter((track) => !track.removed);
  const timed = present.filter((track) => track.unit !== leadMetric().unit);
  const candidates = [timed, present, leads].find((group) => group.length) ?? [];
  return [...groupBy(candidates, (track) => track.runner)].sort((a, b) => b[1].length - a[1].length)[0]?.[0];
}

function lastPlace(track) {
  return track.spans.at(-2) + track.spans.at(-1) - 1;
}

function measureName(track) {
  if (track.builds || track.higherIsBetter) return track.builds || track.unit.includes("/") ? "Throughput" : "Value";
  return track.unit === "seconds" ? "Time" : track.unit === "bytes" ? "Memory" : "Value";
}
