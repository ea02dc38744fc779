// The overview page shows what got slower, when, and why.

const STALE_DAYS = 3; // the same as in `kernelwatch runners`

// Returns the card for one commit's changes in one state, which shows the worst of them.
function entryCard(entry) {
  const { commit, lead, state } = entry;
  const [size, of] = sizeOf(lead);
  const [sign, word, tone] = STATES.get(state);
  const page = address("commit", { id: idOf(commit) });
  const isUnfiled = state === "open" && !entry.issues.length && lead.summary && site().knowsIssues;
  const uncertain = lead.creep ? "a creep, up to " : lead.range?.[1] - lead.range?.[0] > 1 ? "near " : lead.base < lead.place - 1 && "seen at ";
  return h("li.entry",
    h(`.size.${tone}`, h("b", size), of && h("span", of), pill(sign, word, tone)),
    h(".what",
      h("h3", h("a", { href: page }, commit.subject || `Commit ${commit.hash.slice(0, 8)}`)),
      h("p", caseLink(lead.case, placeOf(lead, commit)),
        entry.count > 1 && h("span.quiet", ` and ${counted(entry.count - 1, "more case")}`)),
      h("p", summarySentence(lead), whereOf(lead) && h("span.quiet", ` on ${whereOf(lead)}`)),
      lead.ends && h("p.ends-regression", h("b", "Ends a regression: "), breakable(arrows(lead.ends))),
      entry.cause && h("p.cause", h("b", "Why: "), prose(entry.cause)),
      h("p.quiet.meta", joined([
        [uncertain, commitLink(commit)],
        ...byline(commit),
        ...entry.issues.map(issueLink),
        isUnfiled && "No issue yet",
      ], " · "))),
    h("a.button", { href: page }, entry.hasDiff ? "SASS diff" : "Details"));
}

// A runner with no GPU reports only on new commits, so it is not late while it has the newest.
function isStale(runner) {
  if (runner.replacedBy || !(runner.nightly || runner.behind)) return false;
  return runner.reported ? age(runner.reported) > STALE_DAYS * DAY : Boolean(runner.nightly);
}

function runnerItem(runner) {
  const state = runner.replacedBy ? pill("", "Replaced", "plain") : isStale(runner) && pill("!", "Stale", "warn");
  return h("li.runner",
    h("p", h("b", runner.id), " ", state),
    h("p", { title: runner.toolchain }, joined([runner.hardware, runner.about, runner.shards > 1 && `${runner.shards} shards`], ", ")),
    h("p.quiet", joined([
      runner.reported ? ["Reported ", when(runner.reported)] : "No whole report is known",
      runner.commit && ["at ", commitLink({ hash: runner.commit })],
    ], " "), runner.behind > 0 && `, ${counted(runner.behind, "commit")} behind`),
    runner.idle && h("p.quiet", `Its last run timed nothing: ${runner.idle}`),
    runner.replacedBy && h("p.quiet", `Now ${runner.replacedBy}`));
}

function familyCard(family) {
  const page = address("family", { name: family.name });
  const runners = site().runners.length > 1 ? distinct(family.rows.map((row) => row.runner)) : [];
  const rows = family.rows.map((row) => h("li",
    h("span", caseLink(row.case, { runner: row.runner }, withinFamily(row.case, family.name)), " ",
      runners.length > 1 && h("span.quiet", `on ${row.runner} `), rowPill(row)),
    sparkline(row.trend, row.unit),
    h("span.number", latestOf(row))));
  return h("article.card.family",
    h(".title",
      h("h3", h("a", { href: page }, breakable(family.name))),
      family.broken && pill("✕", capital(family.broken.summary), "bad"),
      !family.broken && family.open > 0 && pill("▼", `${family.open} regressed`, "bad"),
      family.cases > 0 && h("span.quiet", counted(family.cases, "case"), runners.length === 1 && ` · ${runners[0]}`)),
    h("ul", rows),
    family.cases > rows.length && h("a.rest", { href: address("cases", { family: family.name }) }, `All ${family.cases} cases`));
}

function emptyPage() {
  const { offMainline } = site();
  return [
    heading("No results yet"),
    offMainline > 0 && h("p", `The results of ${counted(offMainline, "commit")} are not on the first-parent line of HEAD. Check out their branch, and publish again.`),
    h("p", "To measure this repository's kernels and build this site again, run:"),
    h("pre.message", "kernelwatch nightly"),
    h("p", "If runners have measured them already:"),
    h("pre.message", "kernelwatch pull\nkernelwatch publish"),
    h("p", "For an ordinary asv project:"),
    h("pre.message", "asv run\nkernelwatch publish --results DIR"),
  ];
}

// Returns every open regression, the worst first. The overview's own data has only so many.
async function openEntries() {
  return (await load("changes")).filter((entry) => entry.state === "open").sort(worstFirst);
}

function worstFirst(one, other) {
  return one.rank - other.rank;
}

function overviewPage() {
  const data = site();
  const { open = 0, accepted = 0, suspect = 0 } = data.counts;
  const present = data.families.filter((family) => family.cases || family.broken);
  const removed = data.families.filter((family) => !present.includes(family));
  const cases = present.reduce((sum, family) => sum + family.cases, 0);
  const stale = data.runners.filter(isStale).length;
  const isUntimed = data.runners.every((runner) => runner.nightly === false);
  const changes = (state, text) => h("a", { href: address("changes", { state }) }, text);
  const regressions = h("ul.card.entries", data.open.map(entryCard));
  const rest = h("button.rest", { type: "button" }, `Show ${counted(open - data.open.length, "smaller regression")}`);
  rest.addEventListener("click", () => openEntries().then((all) => {
    regressions.append(...all.slice(data.open.length).map(entryCard));
    rest.remove();
  }, (problem) => rest.replaceWith(notice(problem.message))));
  const families = h(".families");
  const moreFamilies = paged(families, present, familyCard, 200);
  return [
    heading(
      open ? counted(open, "open regression") : "No open regressions",
      stale > 0 && pill("!", counted(stale, "stale runner"), "warn"),
      h("p.quiet", joined([
        `${counted(cases, "case")} over ${counted(data.commits, "measured commit")}`,
        isUntimed && "timing was not measured",
        accepted > 0 && changes("accepted", `${accepted} accepted`),
        suspect > 0 && changes("suspect", counted(suspect, "suspect")),
      ], " · "))),
    data.unusedAcceptances.length > 0 && notice("These entries under ", h("code", "accepted"),
      ` in kernelwatch.yaml name no regression: ${data.unusedAcceptances.join(", ")}.`),
    data.open.length > 0 && h("section", { "aria-label": "Open regressions" },
      regressions,
      open > data.open.length && h("p.aside", rest),
      !data.knowsIssues && data.open.some((entry) => entry.lead.summary) && h("p.quiet.aside",
        "Issues are not known here, so one that was accepted by closing it still shows. ",
        h("code", "kernelwatch deliver"), " learns of them.")),
    h(".beside",
      section("Recent improvements", changes(null, "All changes"),
        data.improved.length ? h("ul.card.entries.small", data.improved.map(entryCard)) : nothing("None has been found yet.")),
      section("Runners", null, h("ul.card.list", data.runners.map(runnerItem), data.events.slice(0, 2).map(eventItem)))),
    section("Families", h("span.quiet", "Sparklines show up to 50 measured commits"), families, moreFamilies,
      removed.length > 0 && h("p.quiet.aside", "Removed: ",
        joined(removed.map((family) => h("a", { href: address("cases", { family: family.name, state: "removed" }) }, family.name)), ", "))),
  ];
}
