// The commit page shows one commit's findings and their causes. Issues link to it.

const STORIES_OPEN = 2;
const MOST_BREAKDOWNS = 3;

function commitStories(notes, stories, commit) {
  const regressions = notes.filter((note) => REGRESSIONS.includes(note.state));
  const speedUps = notes.filter((note) => note.verdict === "faster");
  const shown = regressions.some((note) => note.story != null) ? [regressions, speedUps] : [notes];
  const groups = shown.flatMap((some) => byFirstCause(some, stories));
  return groups.map(([note, ...alike], index) => h("details.card", { open: index < STORIES_OPEN },
    h("summary", statePill(note.state), " ", h("b", summarySentence(note) || "The machine code differs"),
      h("span.quiet", ` on ${whereOf(note)}`)),
    h("p", caseLink(note.case, placeOf(note, commit)),
      alike.length > 0 && h("span.quiet", `, and likewise ${counted(alike.length, "other build")}`)),
    storyView(stories[note.story])));
}

// Returns the tracks of these notes' cases, each from the note's own runner or else from one that measured its commit.
async function tracksOfNotes(notes) {
  const names = new Set(notes.map((note) => note.case));
  const tracks = notes.length ? await loadTracks((await load("cases")).filter((row) => names.has(row.case))) : [];
  return notes.map((note) => tracks.find((track) => track.builds && isAbout(note, track) && wasMeasured(track, note.place)));
}

// Returns the kernels of the first few cases whose speed or list of kernels changed.
async function commitKernels(notes, commit) {
  const changed = notes.filter((note) => note.arch && (note.verdict || note.metric === "kernels"));
  const leads = [...groupBy(changed, (note) => note.case).values()].map(([note]) => note).slice(0, MOST_BREAKDOWNS);
  return (await tracksOfNotes(leads)).map((track, at) => {
    const points = track ? pointsOf(track) : [];
    const index = points.findIndex((point) => point.place === commit.place);
    const view = track && kernelsView(track, points, index, chipOf(leads[at].arch), notes.filter((note) => isAbout(note, track)));
    return view && [h("h3.case", caseLink(track.case, placeOf(leads[at], commit))), view];
  }).filter(Boolean);
}

// Says how to get an explanation, if code changed at this commit and none is stored.
async function missingExplanation(notes, commit) {
  const note = notes.find((each) => each.arch && each.undoes == null && !["status", "kernels"].includes(each.metric) && each.state !== "new-level");
  if (!note || notes.some((each) => each.story != null)) return null;
  const [track] = await tracksOfNotes([note]);
  const earlier = track && pointAt(track, commit.place - 1);
  if (track && !earlier) return null; // a new case has nothing to be compared with
  const base = note.base ?? earlier?.place;
  return base != null && howToExplain(note.case, mainline.commits[base], commit, track && pointAt(track, commit.place).build.isCommand);
}

async function commitPage(params) {
  await loadMainline();
  const commit = findCommit(params.id ?? "");
  const { notes, stories } = await loadNotes(commit.place);
  const findings = notes.filter((note) => note.state !== "edit");
  const edited = [...groupBy(notes.filter((note) => note.state === "edit"), (note) => note.case)];
  const why = commitStories(notes, stories, commit);
  const [kernels, missing] = await Promise.all([commitKernels(notes, commit), missingExplanation(notes, commit)]);
  const earlier = mainline.measured.findLast((other) => other.place < commit.place);
  const events = mainline.events.filter((event) => event.place === commit.place);
  const at = idOf(commit);
  return [
    heading(commit.subject || `Commit ${commit.hash.slice(0, 8)}`,
      h("p.quiet", joined([h("code", commit.hash), ...byline(commit)], " · "))),
    h(".controls",
      commitPicker("Commit", "id", commit),
      h("p.links", joined([
        ...issuesOf(notes),
        site().commitAddress && h("a", { href: site().commitAddress + commit.hash, rel: "noreferrer" }, "Source"),
        earlier && h("a", { href: address("compare", { a: idOf(earlier), b: at }) }, `Compare with ${earlier.hash.slice(0, 8)}`),
      ], " · "))),
    !notes.length && nothing(commit.measured ? "Nothing was found at this commit." : "No runner has measured this commit."),
    (why.length > 0 || missing) && section("Why", null, why, missing && h(".card.padded", missing)),
    kernels.length > 0 && section("Kernels", null, kernels),
    findings.length > 0 && section("Findings", h("span.quiet", counted(findings.length, "finding")), table("Findings", [
      { head: "Case", kind: "lead", cell: (note) => caseLink(note.case, placeOf(note, commit)) },
      { head: "Verdict", cell: (note) => statePill(note.state) },
      { head: "On", kind: "where", cell: (note) => [note.arch && h("p", note.arch), note.runner && h("p.quiet", note.runner)] },
      { head: "Change", kind: "prose", cell: (note) => [h("p", breakable(summarySentence(note))), remarks(note)] },
    ], findings)),
    edited.length > 0 && section("Other code changes", null, table("Other code changes", [
      { head: "Case", kind: "lead", cell: ([name, [note]]) => caseLink(name, placeOf(note, commit)) },
      { head: "On", kind: "prose", cell: ([, edits]) => edits.map((note) => note.arch).join(", ") },
    ], edited)),
    events.length > 0 && section("Runner events", null, h("ul.card.list", events.map(eventItem))),
  ];
}
