// Reading a track. A point is what one case showed at one commit on one runner.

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
    const level = track.levels.filter((start) => start <= place).length;
    return { place, value, unit: track.unit, fresh: true, failures, level };
  }
  const build = lastBefore(track.builds, place);
  const failures = [build.failure, ...build.targets.map((each) => each.failure)].filter(Boolean);
  const point = { place, build, failures, value: null, unit: build.unit, level: build.level };
  const timing = lastBefore(track.timings, place);
  if (!timing) return point;
  const [nanoseconds, quick, slow, share, ranAt, disturbed] = timing;
  const [value, low, high] = [nanoseconds, slow, quick].map((each) => (build.work ? build.work / each : null));
  return { ...point, value, low, high, seconds: nanoseconds / 1e9, share, ranAt, disturbed, fresh: ranAt === place };
}

// As of a commit: from the last one measured up to it. Null if the case did not exist then.
function pointAt(track, place) {
  let [found, index] = [null, -1];
  for (let at = 0; at < track.spans.length && track.spans[at] <= place; at += 2) {
    const count = Math.min(track.spans[at + 1], place - track.spans[at] + 1);
    [found, index] = [track.spans[at] + count - 1, index + count];
  }
  if (found == null) return null;
  const isGone = track.values
    ? track.removed && found < place && index === track.values.length - 1
    : !lastBefore(track.builds, place);
  return isGone ? null : makePoint(track, found, index);
}

// All of them, each with how it differs from the last that could be built.
function pointsOf(track) {
  const points = [];
  let [built, level] = [null, null];
  for (let at = 0; at < track.spans.length; at += 2) {
    for (let step = 0; step < track.spans[at + 1]; step++) {
      const point = makePoint(track, track.spans[at] + step, points.length);
      point.newLevel = level != null && point.level != null && point.level !== level;
      level = point.level ?? level;
      if (point.build?.targets.some((each) => each.code)) {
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

// "same", "code" or "toolchain". Fingerprints say nothing across toolchains.
function relationOf(one, other, chips = null) {
  if (one.build.toolchain !== other.build.toolchain) return "toolchain";
  const differs = (chip) => {
    const [before, after] = [one, other].map((each) => targetOf(each, chip)?.code);
    return before && after && before !== after;
  };
  return (chips ?? chipsOf([other])).some(differs) ? "code" : "same";
}

// sm_90 goes on as sm_90a.
function chipOf(arch) {
  return arch.replace(/[af]$/, "");
}

function chipsOf(points) {
  const builds = distinct(points.map((each) => each?.build).filter(Boolean));
  return distinct(builds.flatMap((build) => build.targets.map((each) => chipOf(each.arch)))).sort(naturally);
}

// The one asked for, or else the runner's own, or else the newest.
function chosenChip(points, wanted) {
  const chips = chipsOf(points);
  const native = points.findLast((each) => each?.build?.native)?.build.native;
  return chips.includes(wanted) ? wanted : native ? chipOf(native) : chips.at(-1);
}

function targetOf(point, chip) {
  return point?.build?.targets.findLast((each) => chipOf(each.arch) === chip);
}

// By name, or else the one with the most registers.
function kernelOf(point, chip, name) {
  const kernels = targetOf(point, chip)?.kernels ?? [];
  if (name) return kernels.find((each) => each.name === name);
  return kernels.reduce((most, each) => (most?.registers >= each.registers ? most : each), undefined);
}

// The worst of each metric over a target's kernels.
function resourcesOf(point, chip) {
  const kernels = targetOf(point, chip)?.kernels ?? [];
  if (!kernels.length) return null;
  const spills = kernels.map((each) => each.spills).filter((each) => each != null);
  const tightest = kernels.reduce((least, each) => (each.warps < least.warps ? each : least));
  return {
    ...tightest,
    registers: kernelOf(point, chip).registers,
    spills: spills.length ? Math.max(...spills) : null,
    hazards: distinct(kernels.flatMap((each) => each.hazards)),
    kernels: kernels.length,
  };
}

// The runner that is asked for, or else the one that tells most of these cases.
function chosenRunner(tracks, wanted) {
  if (tracks.some((each) => each.runner === wanted)) return wanted;
  const leads = [...groupBy(tracks, (each) => each.case).values()].map(([first]) => first);
  const present = leads.filter((each) => !each.removed);
  const timed = present.filter((each) => each.unit !== "registers");
  const candidates = [timed, present, leads].find((each) => each.length) ?? [];
  return [...groupBy(candidates, (each) => each.runner)].sort((a, b) => b[1].length - a[1].length)[0]?.[0];
}

function lastPlace(track) {
  return track.spans.at(-2) + track.spans.at(-1) - 1;
}

function measureName(track) {
  if (track.builds || track.higherIsBetter) return track.builds || track.unit.includes("/") ? "Throughput" : "Value";
  return track.unit === "seconds" ? "Time" : track.unit === "bytes" ? "Memory" : "Value";
}
