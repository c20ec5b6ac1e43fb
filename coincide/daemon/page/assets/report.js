// The report's own panels, drawn once from the data inside the file.

const report = JSON.parse(byId("data").textContent);
zoneOffsetS = (timeS) =>
  (report.utc_offsets.findLast(([since_s]) => since_s <= timeS) ?? report.utc_offsets[0])?.[1] ?? 0;
const fromZero = { range: (plot, low, high) => [0, 1.05 * high || 1] };
const inPercent = { values: (plot, ticks) => ticks.map((tick) => `${figure(100 * tick, 3)}%`) };
const inSeconds = (seconds, stepS) => (Math.abs(seconds) < 60 ? `${figure(seconds, 6)} s` : moment(seconds, stepS));
const MAX_RANKED = 8;

function bar(title, value, share, colour, ...notes) {
  const node = element("div", "bar");
  node.style.setProperty("--share", `${100 * share}%`);
  node.style.setProperty("--tone", colour.startsWith("--") ? `var(${colour})` : colour);
  return element(
    "div",
    "score",
    element("span", "", title),
    element("strong", "", value),
    node,
    ...notes.map((note) => element("small", "", note)),
  );
}

function showScores({ status, test: { span_s, ours, linear, why_not }, control, is_control }) {
  const score = (title, auc, colour, note) =>
    bar(title, auc?.toFixed(3) ?? "–", Math.max(0, 2 * auc - 1) || 0, colour, note);
  const controlNote = () => {
    if (!control) return is_control ? "This replay is itself one." : "There is no model to compare it with.";
    const outcome = control.fails ? "It fails, so the result proves little." : "It should not be far above 0.5.";
    return [
      "The same learning, with the sensors shifted far apart.",
      control.why_not,
      outcome,
      `Its verdict: ${control.verdict}.`,
    ]
      .filter(Boolean)
      .join(" ");
  };
  const unseen = status.unseen
    ? "which no model here learned from"
    : "which the model that this replay began with may have learned from";
  byId("tested").textContent = ours
    ? `Pair AUC on the last ${duration(span_s)}, ${unseen}. Chance is 0.5.`
    : `The held-out test could not be made. ${why_not}`;
  const isTrusted = status.verdict === "shared" && status.unseen && !control?.fails;
  const held = ours
    ? [
        score(
          "coincide",
          ours.auc,
          isTrusted ? "--good" : "--soft",
          "The model that was being served when that stretch began.",
        ),
        score(
          "Linear CCA",
          linear.auc,
          "--soft",
          linear.why_not ?? "Canonical correlation, solved on all that came before.",
        ),
      ]
    : [];
  fill(byId("scores"), [
    ...held,
    score("Negative control", control?.auc ?? undefined, control?.fails ? "--bad" : "--soft", controlNote()),
  ]);
}

function showDistances({ centres, true: same, lagged }) {
  const paths = uPlot.paths.bars({ size: [1] });
  const area = (label, colour, values) => ({ label, colour, values, paths, width: 1, fill: translucent(colour) });
  const x = { range: [0, centres.at(-1) + centres[0]] };
  const chart = new Chart(byId("distances"), { x, y: fromZero, yAxis: inPercent, formatX: (at) => figure(at, 3) });
  chart.draw(centres, [area("Same moment", "--good", same), area("Lagged (median 1)", "--soft", lagged)]);
}

function showMap([xs, ys]) {
  const hue = (share) => `hsl(${215 + 175 * share} 70% 56%)`;
  const cloud = { xs, ys, colours: xs.map((x, index) => hue(index / xs.length)), alpha: 0.6, radius: 2.2 };
  const keys = [
    { label: "Earlier", colour: hue(0) },
    { label: "Later", colour: hue(1) },
  ];
  new Scatter(byId("map")).show([cloud], keys);
}

function showScans({ status, lag_scans: scans }) {
  byId("scanning").hidden = !scans.length;
  if (!scans.length) return;
  const unsure = scans
    .filter(({ sensor }) => status.sensors[sensor].offset_estimate_s === null)
    .map(({ sensor }) => sensorName(status, sensor));
  byId("scanned").textContent =
    `How well each raw signal matched ${sensorName(status, scans[0].reference)} in the latest stretch that was searched, ` +
    "if its offset_s were this. Each line is scaled to reach 1, even for unrelated signals. " +
    (unsure.length
      ? `No one offset stood out for ${listed(unsure, 3)}.`
      : "The peak is a physical delay or a clock error.");
  const [offsets, ...scores] = uPlot.join(scans.map((scan) => [scan.offsets_s, scan.scores]));
  const line = ({ sensor }, i) => ({
    label: sensorName(status, sensor),
    colour: colourOf(i + 1),
    values: scores[i],
    spanGaps: true,
  });
  new Chart(byId("scan"), { formatX: inSeconds }).draw(offsets, scans.map(line));
}

function canvasOf(rows, colourAt) {
  const canvas = Object.assign(element("canvas", ""), { width: rows[0].length, height: rows.length });
  const bytes = rows.flatMap((row, y) => row.flatMap((value, x) => [...colourAt(value, x, y), 1].map((c) => 255 * c)));
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(bytes), canvas.width), 0, 0);
  return canvas;
}

function showPixels(host, { frame, shares }) {
  const brightest = shares.flat().reduce((most, share) => Math.max(most, share)) || 1;
  const glow = (share, x, y) => {
    const grey = 0.06 + (0.25 * sum(frame[y][x])) / 3;
    const heat = share / brightest;
    return [grey + 2 * heat, grey + heat, grey + 0.4 * heat ** 3];
  };
  host.className = "frames";
  host.append(
    canvasOf(frame, (colour) => colour),
    canvasOf(shares, glow),
  );
}

function showWindow(host, { sensor, shares, ages_s }) {
  const colour = sensorColour(report, sensor);
  const look = { paths: uPlot.paths.bars({ size: [0.75, 60] }), fill: () => resolved(colour), width: 0 };
  host.className = "chart low";
  const chart = new Chart(host, { formatX: inSeconds, y: fromZero, yAxis: inPercent });
  chart.draw(ages_s, [{ label: "By time within the window", colour, values: shares, ...look }]);
}

function showChannels(host, { sensor, shares }) {
  const { channels } = report.status.sensors[sensor];
  const name = (index) =>
    (channels.length === shares.length && ownName(report.status, sensor, index)) || `channel ${index}`;
  const ranked = [...shares.keys()].sort((one, other) => shares[other] - shares[one]);
  const rest = ranked.splice(MAX_RANKED);
  const line = (title, share) => bar(title, percent(share), share, sensorColour(report, sensor));
  host.append(...ranked.map((index) => line(name(index), shares[index])));
  if (rest.length) host.append(line(`The other ${count(rest.length)}`, sum(rest.map((index) => shares[index]))));
}

function showAttribution(attribution) {
  byId("attributed").hidden = !attribution.length;
  for (const each of attribution) {
    const host = element("div", "");
    const title = element("h3", "", key(sensorColour(report, each.sensor), sensorName(report.status, each.sensor)));
    byId("attribution").append(element("figure", "", title, host));
    ({ pixels: showPixels, window: showWindow, channels: showChannels })[each.kind](host, each);
  }
}

/** The trend has only samples of the alarm, which may miss a brief one. */
function shadeEpisodes({ whole, episodes, origin_s, was_rewound }) {
  if (was_rewound) return;
  const times = timesOf(whole, origin_s);
  for (const { kind, start_s } of episodes) {
    const index = times.findIndex((time) => time >= start_s);
    if (kind === "disagrees" && index >= 0) whole.alarm[index] = 1;
  }
}

function stretchesOf({ episodes, was_rewound }, tag) {
  const own = episodes.filter(({ kind, sensor }) => kind === "disagrees" && tag.startsWith(`${sensor}/`));
  return was_rewound ? [] : own.map(({ start_s, stop_s }) => [start_s, stop_s ?? Infinity]);
}

function showReport() {
  const { test, injected, traces, whole, origin_s } = report;
  const source = report.files.join(", ") || "data from Python";
  byId("source").textContent = `${report.is_control ? "Negative control" : "Replay"} of ${source}`;
  if (origin_s >= UNIX_LIKE_S) {
    const assumed = report.is_zone_assumed ? ", which names no zone" : "";
    byId("source").append(`. Times are as in the file${assumed}. It begins ${datedMoment(report.start_s)}.`);
  }
  byId("injected").hidden = !injected.length;
  fill(byId("injected"), [
    `This is a trial. Faults were added on purpose, with ${injected.map((fault) => `--inject ${fault}`).join(" ")}`,
  ]);
  byId("tag-moment").textContent = "Each at the moment when it was furthest from what the other sensors expected.";
  document.querySelector("main").classList.toggle("no-test", !test.ours);
  fill(
    byId("sentences"),
    sentencesOf(report).map((each) => sentence("", each)),
  );
  shadeEpisodes(report);
  const tracesOf = (tag) => ({ ...traces[tag], times: timesOf(whole, origin_s), stretches: stretchesOf(report, tag) });
  showPanels(report, { verdict: reportVerdict(report), live: false, wholeRun: true, tracesOf });
  showExcerpts(report);
  showScores(report);
  showScans(report);
  if (!test.ours) return;
  showDistances(test.ours);
  showMap(test.map);
  showAttribution(test.attribution);
}

showReport();
