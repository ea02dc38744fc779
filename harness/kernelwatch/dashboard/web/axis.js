// What the choice on one axis costs, with every other axis held equal.

function isComparable(one, other) {
  return one?.value > 0 && other?.value > 0 && one.unit === other.unit;
}

function registerCost(base, other, chip) {
  const [before, after] = [base, other].map((row) => resourcesOf(row?.point, chip));
  return before && after ? after.registers - before.registers : null;
}

function costCard(axis, value, reference, pairs, chip) {
  const timed = pairs.filter(([base, other]) => isComparable(base.point, other.point));
  const ratios = timed.map(([base, other]) => other.point.value / base.point.value);
  const registers = pairs.map((pair) => registerCost(...pair, chip)).filter((each) => each != null);
  const range = (numbers, text) => distinct([Math.min(...numbers), Math.max(...numbers)].map(text)).join(" to ");
  const mean = Math.exp(ratios.reduce((sum, each) => sum + Math.log(each), 0) / ratios.length);
  const inRegisters = registers.length > 0 && range(registers, (each) => signed(each));
  return h("li.card.cost",
    h("p", h("b", `${axis}=${value}`), h("span.quiet", ` against ${reference}`)),
    ratios.length
      ? h("p", h("b.figure", change(1, mean)), ` ${measureName(pairs[0][0].track).toLowerCase()}`)
      : h("p", inRegisters ? [h("b.figure", inRegisters), " registers"] : "Nothing to compare"),
    h("p.quiet", ratios.length > 1 ? `${ratios.length} pairs, from ${range(ratios, (each) => change(1, each))}` : counted(pairs.length, "pair")),
    ratios.length > 0 && inRegisters && h("p.quiet", inRegisters === "0" ? "The same registers" : `Registers ${inRegisters}`));
}

function costCell(row, base, chip, link) {
  if (!row) return h("span.quiet", "–");
  const { track, point } = row;
  const own = resourcesOf(point, chip);
  const extra = row !== base && registerCost(base, row, chip);
  const registers = own && [`${own.registers} registers`, extra && h("b", ` ${signed(extra)}`)];
  const rest = own && [own.spills > 0 && `${own.spills} B spilled`, `${own.warps} warps/SM`];
  if (point.value == null) {
    const lead = own ? [link(track, `${own.registers} registers`), extra && h("b", ` ${signed(extra)}`)] : link(track, "No value");
    return [h("p", lead, " ", failurePills(point)), own && h("p.quiet", joined(rest, ", "))];
  }
  return [
    h("p", link(track, quantity(point.value, point.unit)),
      row !== base && isComparable(base.point, point) && h("b", ` ${change(base.point.value, point.value)}`)),
    own && h("p.quiet", joined([registers, ...rest], ", ")),
  ];
}

// Null if no two of these variants differ in this axis alone.
function axisCosts(rows, axis, reference, chip, link) {
  const own = rows.filter((row) => axisValue(row.track, axis) != null);
  const sets = [...groupBy(own, (row) => variantName(row.track, axis))]
    .map(([held, members]) => ({ held, by: new Map(members.map((row) => [axisValue(row.track, axis), row])) }))
    .filter(({ by }) => by.size > 1 && by.has(reference));
  if (!sets.length) return null;
  const others = distinct(sets.flatMap(({ by }) => [...by.keys()])).filter((each) => each !== reference).sort(naturally);
  const pairsOf = (value) => sets.filter(({ by }) => by.has(value)).map(({ by }) => [by.get(reference), by.get(value)]);
  const unpaired = own.length - sets.reduce((sum, { by }) => sum + by.size, 0);
  return [
    h("ul.costs", others.map((value) => costCard(axis, value, reference, pairsOf(value), chip))),
    table(`Cost of ${axis}`, [
      sets.some(({ held }) => held) && { head: "Held equal", kind: "lead", cell: ({ held }) => held },
      ...[reference, ...others].map((value) => ({
        head: `${axis}=${value}`,
        unit: value === reference && "the reference",
        kind: "pair",
        cell: ({ by }) => costCell(by.get(value), by.get(reference), chip, link),
      })),
    ], sets),
    unpaired > 0 && h("p.quiet.aside", `Left out: ${counted(unpaired, "variant")} with no counterpart that differs in ${axis} alone.`),
  ];
}
