// Any span of the journal: one trend with its episodes shaded, and what happened meanwhile.

const HISTORY_EVERY_MS = 15000;

const [seriesChoice, spanChoice] = [byId("history-series"), byId("history-span")];
const spanFields = [byId("history-from"), byId("history-to")];
let chosenSpan = null;
let chosenSeries = "";
let historyRequests = 0;
let historyAskedAt = 0;
let historyAlarms = "";
let shownSpan = [0, 1];

const overTheSpan = { x: { range: () => shownSpan }, yAxis: { size: 64 }, onSelect: chooseSpan };
const historyChart = new TimeChart(byId("history-chart"), overTheSpan);
const differenceChart = new TimeChart(byId("history-difference"), overTheSpan);

function chooseSpan(from, to) {
  if (!(from < to)) return;
  chosenSpan = { from, to };
  spanChoice.value = "chosen";
  refreshHistory();
}

/** On each snapshot. The journal is asked less often, unless an alarm has changed. */
function followHistory(status) {
  const alarms = JSON.stringify(status.service.alarms);
  if (alarms !== historyAlarms || Date.now() - historyAskedAt > HISTORY_EVERY_MS) refreshHistory();
  historyAlarms = alarms;
}

async function refreshHistory() {
  const request = ++historyRequests;
  historyAskedAt = Date.now();
  const span = { all: {}, chosen: chosenSpan }[spanChoice.value] ?? { last: spanChoice.value };
  const history = await fetchJson(`page-history.json?${new URLSearchParams({ ...span, series: chosenSeries })}`);
  if (request !== historyRequests) return;
  if (history) showHistory(latest.status, history);
  else fill(byId("history-caption"), ["The journal could not be read just now."]);
}

/** A series is `KIND.SENSOR/CHANNEL`. The sensor may have left the config since. */
function describeSeries(status, series) {
  const [, kind, sensor, channel] = series.match(/^(\w+)\.([^/]+)\/(.*)$/s) ?? [];
  if (!kind) return { name: "Novelty", unit: "" };
  if (kind === "class") return { name: `${sensor}: ${channel}`, unit: "" };
  if (!Object.hasOwn(status.sensors, sensor)) return { name: `${sensor} (${channel}), removed`, unit: "" };
  return { name: channelName(status, sensor, +channel), unit: unitOf(status, sensor, +channel), channel: +channel };
}

function showHistory(status, history) {
  const { choices, series, episodes, span_s, width_s } = history;
  byId("history").hidden = !choices.length && !episodes.length;
  if (byId("history").hidden) return;
  fillChoices(
    seriesChoice,
    choices.map((choice) => [choice, describeSeries(status, choice).name]),
  );
  seriesChoice.value = series;
  shownSpan = span_s[0] < span_s[1] ? span_s : [span_s[0] - 1, span_s[0] + 1];
  spanFields.forEach((field, end) => {
    if (field !== document.activeElement) field.value = wallClock(span_s[end]).toISOString().slice(0, 19);
  });
  drawHistory(describeSeries(status, series), history);
  const step = duration(width_s.toSorted((one, other) => one - other)[width_s.length >> 1]);
  const notes = [
    `From ${datedMoment(span_s[0])} to ${datedMoment(span_s[1])}.`,
    width_s.length ? `Each point is a mean over up to ${step}.` : "There is no trend of this span.",
    episodes.length === history.max_listed && `Only the latest ${episodes.length} episodes are listed.`,
  ];
  fill(byId("history-caption"), [notes.filter(Boolean).join(" ")]);
  fill(byId("history-episodes"), episodes.map((episode) => episodeItem(status, episode)).reverse());
  const entries = [
    ...history.events.map((event) => [
      event.t_ns,
      EVENT_TONES[event.kind] ?? "calm",
      inOwnNames(status, eventOf(event)),
    ]),
    ...history.actions.map((action) => [action.t_ns, "calm", deedOf(action)]),
  ];
  const item = ([t_ns, tone, text]) =>
    element("li", "", element("time", "", datedMoment(t_ns / 1e9)), element("span", `dot ${tone}`, text));
  fill(byId("history-log"), entries.sort(([one], [other]) => other - one).map(item));
}

/** Each trace is its means, its lows and its highs. */
function drawHistory({ name, unit, channel }, { t_s, width_s, traces, values, shaded }) {
  const { reading, expected, difference, readout, low, high } = traces;
  const named = (label) => (unit ? `${label}, in ${unit}` : label);
  const stretches = shaded.map(([start_ns, end_ns]) => [start_ns / 1e9, end_ns === null ? Infinity : end_ns / 1e9]);
  const draw = (chart, [lows, highs], lines, marks) => {
    const edge = (label, values) => ({ label, colour: "--band", values, width: 0 });
    const episodes = stretches.length ? [{ label: "Episode", colour: "--bad" }] : [];
    chart.draw(t_s, [edge("Highest", highs), edge("Lowest", lows), ...lines], {
      bands: [{ series: [1, 2], fill: () => resolved("--band") }],
      keys: [...lines, ...(marks?.lines ?? []), ...episodes],
      paint: shadingOf(stretches),
      widths: width_s,
      marks,
    });
  };
  const line = (label, colour, [values]) => ({ label, colour, values });
  byId("history-difference").hidden = !difference?.[0].some(Number.isFinite);
  byId("history-chart").hidden = !Object.keys(traces).length;
  if (reading) {
    const lines = [
      line("Expected from the others", colourOf(0), expected),
      line(named("Measured"), colourOf(1), reading),
    ];
    draw(historyChart, reading.slice(1), lines);
    draw(differenceChart, difference.slice(1), [line(named("Measured less expected"), "--ink", difference)]);
  } else if (readout) {
    const entered = values.map(({ words }) => parseFloat(words[channel]?.replace(/^[<>]/, "")) || 0);
    const marks = { times: values.map(({ t_ns }) => t_ns / 1e9), lines: [dots("Entered", colourOf(1), entered)] };
    draw(historyChart, [low[0], high[0]], [line(named("Estimate"), colourOf(0), readout)], marks);
  } else {
    for (const trace of Object.values(traces)) draw(historyChart, trace.slice(1), [line(name, "--ink", trace)]);
  }
}

seriesChoice.addEventListener("change", () => {
  chosenSeries = seriesChoice.value;
  refreshHistory();
});
spanChoice.addEventListener("change", () =>
  spanChoice.value === "chosen" ? chooseSpan(...shownSpan) : refreshHistory(),
);
for (const field of spanFields) field.addEventListener("change", () => chooseSpan(...spanFields.map(secondsIn)));
document.addEventListener("click", ({ target }) => {
  if (!target.dataset.episode) return;
  const { kind, sensor, channel, start_ns, end_ns, cleared_ns, raised_ns } = JSON.parse(target.dataset.episode);
  const [start, end] = [start_ns / 1e9, (end_ns ?? cleared_ns) / 1e9 || Math.max(raised_ns / 1e9, latestS(latest))];
  const margin = Math.max(20, end - start);
  chosenSeries = kind === "novel" ? "novelty" : `reading.${sensor}/${channel ?? 0}`;
  chooseSpan(start - margin, end + margin);
  byId("history").scrollIntoView({ behavior: "smooth" });
});
