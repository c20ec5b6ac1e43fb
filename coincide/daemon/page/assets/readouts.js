// Each read-out in its unit, with its interval, the values that were entered, and its error.
// MIN_VALUES comes from document.py.

const ENOUGH_ENTRIES = 3;
const MAX_WILD = 3;
const MAX_DRIVERS = 4;

/** The tone, and what is known of a read-out's error. */
function qualityOf(status, name) {
  const { role, quality, values, tested, error, baseline_error, hold_error, validation_error } = status.readouts[name];
  const units = new Set(status.sensors[name].units);
  const size = (value) => withUnit(figure(value, 2), units.size === 1 ? [...units][0] : "");
  const [off, hold, guess] =
    role === "label"
      ? [(value) => `wrong in ${percent(value)} of cases`, "the label nearest in time", "the commonest class"]
      : [(value) => `off by ${size(value)} on average`, "the last value", "the mean"];
  if (quality === "no-reader") {
    if (role === "reference" && values >= MIN_VALUES) return ["doubt", "There is no estimate yet."];
    const needed = `${MIN_VALUES} values${role === "label" ? " of two classes" : ""}`;
    return ["calm", `There is no estimate yet. It takes ${needed}, and has ${values}.`];
  }
  if (quality === "untested") {
    const hint =
      validation_error === null ? "" : ` Cross-validation, which flatters, finds it ${off(validation_error)}.`;
    return ["doubt", `It is fitted to ${count(values)} values, and too few have come since to test it.${hint}`];
  }
  const test = `On ${count(tested)} values that it predicted before they came, it was ${off(error)}.`;
  const rivals = `Taking ${hold} was ${off(hold_error)}, and ${guess} was ${off(baseline_error)}.`;
  if (quality === "useful") return ["good", `${test} ${rivals}`];
  return ["bad", `Do not rely on it. ${test} ${rivals}`];
}

/** What the estimate rests on, and what it has lost. */
function driversOf(status, name) {
  const { drivers, lost_drivers, quality } = status.readouts[name];
  const items = drivers.slice(0, MAX_DRIVERS).map(({ sensor, share, delay_s, sign }) => {
    const effect = [sign && (sign > 0 ? "raises it" : "lowers it"), delay_s && `${duration(delay_s)} later`];
    const notes = [percent(share), effect.filter(Boolean).join(" ")].filter(Boolean);
    return element("li", "", `${sensorName(status, sensor)}: ${notes.join(", ")}`);
  });
  const lost = `It has lost the use of ${lost_drivers.join(", ")}, on which it rested.`;
  return [
    ...(items.length && quality !== "no-better" ? [element("p", "", "It rests on:"), element("ul", "", ...items)] : []),
    ...(lost_drivers.length ? [element("p", "dot doubt", lost)] : []),
  ];
}

const byChannel = (column) => (Array.isArray(column?.[0]) ? column : [column ?? []]);

function classesOf({ columns }, name) {
  const prefix = `class.${name}.`;
  const own = Object.keys(columns).filter((column) => column.startsWith(prefix));
  return new Map(own.map((column) => [column.slice(prefix.length), columns[column]]));
}

function latestOf(status, rows, name, channel) {
  if (status.readouts[name].role === "label") {
    const [label, values] = [...classesOf(rows, name)].find(([, values]) => values.at(-1)) ?? [];
    return label ? [label, `${percent(values.at(-1))} sure`] : ["Unknown", ""];
  }
  const [guess, low, high] = ["readout", "low", "high"].map((kind) =>
    byChannel(rows.columns[`${kind}.${name}`])[channel]?.at(-1),
  );
  if (!Number.isFinite(guess)) return ["Unknown", ""];
  const [shown, from, to] = [guess, low, high].map((value) => toWithin(value, high - low));
  const beyond = byChannel(rows.columns[`beyond.${name}`])[channel]?.at(-1);
  const risk = Number.isFinite(beyond) ? `. Chance of lying beyond its limit: ${percent(beyond)}` : "";
  return [withUnit(shown, unitOf(status, name, channel)), `90% interval: ${from} to ${to}${risk}`];
}

const dots = (label, colour, values) => ({
  label,
  colour,
  values,
  paths: () => null,
  points: { show: true, size: 6, fill: () => resolved(colour) },
});

function drawQuantity(chart, times, { columns }, entries, name, channel) {
  const [guess, low, high] = ["readout", "low", "high"].map(
    (kind) => byChannel(columns[`${kind}.${name}`])[channel] ?? [],
  );
  const edge = (label, values) => ({ label, colour: "--band", values, width: 0.5 });
  const estimate = { label: "Estimate", colour: colourOf(0), values: guess };
  const entered = dots(
    "Entered",
    colourOf(1),
    entries.map(({ value }) => [value].flat()[channel]),
  );
  chart.draw(times, [edge("High", high), edge("Low", low), estimate], {
    marks: { times: entries.map(({ t_s }) => t_s), lines: [entered] },
    bands: [{ series: [1, 2], fill: () => resolved("--band") }],
    keys: [estimate, { label: "90% interval", colour: "--band" }, entered],
  });
}

/** Each class's confidence where it is read, under a dot for each entered value. */
function drawLabel(chart, times, source, entries, name) {
  const classes = classesOf(source, name);
  const labels = [
    ...new Set([
      ...[...classes.keys()].filter((each) => classes.get(each).some(Boolean)),
      ...entries.map(({ value }) => value),
    ]),
  ].sort();
  const lines = labels.map((label, i) => ({
    label,
    colour: colourOf(i),
    values: classes.get(label) ?? [],
    width: 1,
    fill: translucent(colourOf(i)),
  }));
  const entered = lines.map(({ label, colour }) =>
    dots(
      `Entered ${label}`,
      colour,
      entries.map(({ value }) => (value === label ? 1.08 : undefined)),
    ),
  );
  chart.draw(times, lines, { marks: { times: entries.map(({ t_s }) => t_s), lines: entered }, keys: lines });
}

function readoutNotes(status, name, entries, live) {
  const { last_problem } = status.readouts[name];
  const wild = entries
    .filter(({ use }) => use === "wild")
    .slice(-MAX_WILD)
    .flatMap(({ t_ns, t_s, value }) => {
      const text = `${value} at ${datedMoment(t_s)} is far from what the others imply, and is left out.`;
      return live
        ? [element("p", "", `${text} To remove it:`), command(ctl("unvalue", name, t_ns))]
        : [element("p", "", text)];
    });
  const drivers = driversOf(status, name);
  return [...drivers, ...(last_problem ? [element("p", "", last_problem)] : []), ...wild];
}

const readoutCards = new Cards(byId("estimates"), (card, [, , role]) => {
  const [words, host, caption] = [element("div", "words"), element("div", "chart medium"), element("small", "")];
  card.append(words, element("div", "", host, caption));
  return {
    words,
    caption,
    host,
    chart: new TimeChart(host, role === "label" ? { ...SHARE, y: { range: [0, 1.14] } } : {}),
  };
});

function showReadouts({ status, rows, origin_s, entries, was_rewound }, trend, { live, isCurrent, wholeRun }) {
  const cards = Object.entries(status.readouts).flatMap(([name, { role }]) => {
    return byChannel(rows?.columns[`readout.${name}`]).map((column, channel) => [name, channel, role]);
  });
  byId("readouts").hidden = !cards.length;
  readoutCards.show(cards, (card, [name, channel, role]) => {
    const all = entries[name].map((entry) => ({ ...entry, t_s: entry.t_ns / 1e9 }));
    const [tone, quality] = qualityOf(status, name);
    const [value, doubt] = rows ? latestOf(status, rows, name, channel) : ["Unknown", ""];
    const when = rows && (isCurrent ? "Now" : `At ${datedMoment(rows.t_s.at(-1) + origin_s)}`);
    const hasChannels = cards.some(([other, index]) => other === name && index);
    fill(card.words, [
      element("h3", "", hasChannels ? channelName(status, name, channel, true) : sensorName(status, name)),
      element("p", "value", value),
      element("small", "", [when, doubt].filter(Boolean).join(". ")),
      ...(channel ? [] : [element("p", `dot ${tone}`, quality), ...readoutNotes(status, name, all, live)]),
    ]);
    card.host.hidden = !rows;
    if (!rows) return;
    const taken = was_rewound ? [] : all.filter(({ use }) => use !== "wild" && use !== "waiting");
    const since = (start) => taken.filter(({ t_s }) => t_s >= start + origin_s);
    const source = !wholeRun && since(rows.t_s[0]).length >= ENOUGH_ENTRIES ? rows : trend;
    const start = source === rows || !wholeRun ? source.t_s[0] : 2 * source.t_s[0] - source.t_s.at(-1);
    (role === "label" ? drawLabel : drawQuantity)(
      card.chart,
      timesOf(source, origin_s),
      source,
      since(start),
      name,
      channel,
    );
    const step = usualStep(source.t_s);
    const notes = [
      role === "label" && "How sure it was of each class. The dots are entered values.",
      step > 1.5 * usualStep(rows.t_s) && `Each point is a mean over ${duration(step)}.`,
      was_rewound && "The clock started again, so entered values cannot be placed.",
    ];
    fill(card.caption, [notes.filter(Boolean).join(" ")]);
  });
}
