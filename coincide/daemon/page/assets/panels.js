// The panels that the live page and the report have in common.

const MAX_NOTICES = 5;
const SENSOR_COLUMNS = ["Sensor", "State", "Rate", "Samples", "Loss", "Clock", "Weight"];
const EVENT_TONES = {
  ...{ disagrees: "bad", stale: "bad", changed: "bad", diagnosis: "doubt", novel: "doubt" },
  ...{ agrees: "good", resumed: "good", usual: "good" },
};
/** An alarm that closes without an end of its fault is no good news. */
const toneOf = ({ kind, until_ns }) => (kind === "agrees" && !until_ns ? "doubt" : (EVENT_TONES[kind] ?? "calm"));

// On a good rig all that happens is between 0.9 and 1, so that part of the scale is stretched.
const NEAR_ONE = {
  y: { range: [0, 1.001], distr: 100, fwd: (value) => -Math.log(1.01 - value), bwd: (at) => 1.01 - Math.exp(-at) },
  yAxis: { splits: [0.5, 0.9, 0.97, 1], filter: (plot, ticks) => ticks },
};
const charts = {
  picture: new Scatter(byId("picture")),
  traces: [
    new TimeChart(byId("across"), { y: WITHIN_FIVE, xAxis: { size: 10, values: () => [] } }),
    new TimeChart(byId("up"), { y: WITHIN_FIVE }),
  ],
  learning: new TimeChart(byId("learning"), NEAR_ONE),
  agreement: new TimeChart(byId("agreement"), NEAR_ONE),
  likeness: new TimeChart(byId("likeness"), SHARE),
};
const sensorList = new LongList(byId("sensors"), 12);

/** Grey for a sensor that has no line of its own. */
function sensorColour({ rows }, name) {
  const index = rows?.sensors.findIndex(([tower]) => tower === name) ?? -1;
  return index < 0 ? "--soft" : colourOf(index);
}

function showPanels(snapshot, { verdict, live, wholeRun, tracesOf }) {
  const { status, rows, whole, origin_s } = snapshot;
  const main = document.querySelector("main");
  const trend = wholeRun ? whole : snapshot.lately;
  const isBlind = live && presentInputs(status).length < 2;
  main.hidden = false;
  main.classList.toggle("no-rows", !rows);
  main.classList.toggle("blind", isBlind);
  showVerdict(verdict, figuresOf(status, isBlind), noticesOf(status, live));
  showReadouts(snapshot, trend, { live, wholeRun, isCurrent: live && !isBlind });
  showTags(snapshot, tracesOf);
  showNovelty(snapshot, trend);
  showGroups(status);
  showVariables({ status, ...(snapshot.final ?? { rows, origin_s, trend }) });
  showNames(snapshot, trend);
  showSensors(snapshot, live);
  showEvents(status, snapshot.event_times_s);
  if (!rows) return;
  showEmbedding(status, timesOf(rows, origin_s), rows, live && !isBlind);
  showAgreement(timesOf(trend, origin_s), trend);
  showLearning(timesOf(whole, origin_s), whole);
}

const sentence = (className, [text, line]) => element("p", className, text, ...(line ? [" ", command(line)] : []));

function showVerdict([tone, headline, advice], figures, notices) {
  document.title = `${headline} · coincide`;
  byId("verdict").className = tone;
  fill(byId("headline"), [headline]);
  fill(byId("advice"), [advice]);
  const pair = ([title, value]) => element("div", "", element("dt", "", title), element("dd", "", value));
  fill(byId("figures"), figures.map(pair));
  const rest = notices.splice(MAX_NOTICES);
  if (rest.length) notices.push([`The status has ${counted(rest.length, "more such notice")}.`]);
  fill(
    byId("problems"),
    notices.map((notice) => sentence("notice", notice)),
  );
}

/** Of many sensors, those in trouble come first. */
function showSensors(snapshot, live) {
  const { status } = snapshot;
  const present = live
    ? presentInputs(status)
    : inputsOf(status).filter((name) => status.sensors[name].state === "live");
  const weights = new Map(present.map((name) => [name, status.sensors[name].weight]));
  const total = sum([...weights.values()]);
  const sensors = Object.keys(status.sensors)
    .sort()
    .map((id) => ({ id, name: sensorName(status, id), state: stateOf(id, status, live) }));
  const urgency = ({ state: [tone] }) => ["bad", "doubt", "calm", "good"].indexOf(tone);
  if (sensors.length > sensorList.first) sensors.sort((one, other) => urgency(one) - urgency(other));
  const cells = ({ id, name, state: [tone, state] }) => {
    const sensor = status.sensors[id];
    const hasWeight = status.model && sensor.weight !== undefined;
    return [
      [key(sensorColour(snapshot, id), name), sensor.channels.length > 1 && listed(sensor.channels, 8)],
      [element("span", `flag ${tone}`, state), id === status.lead && sensor.state === "live" && "sets the pace"],
      rateOf(sensor),
      [count(sensor.received), product(sensor.shape ?? []) > 1 && `${sensor.shape.join(" × ")} values each`],
      lossOf(sensor),
      clockOf(sensor),
      [
        !hasWeight
          ? "–"
          : weights.has(id)
            ? percent(Math.round((1000 * weights.get(id)) / (total || 1)) / 1000)
            : "Absent",
      ],
    ];
  };
  sensorList.show(SENSOR_COLUMNS, sensors, (shown) => shown.map(cells));
}

/** Live, each has the time when the daemon told it, since the sensors' time stands still during an outage. */
function showEvents(status, toldS) {
  const { events } = status;
  const line = (event, index) => {
    const stampS = event.t_ns / 1e9;
    const time = element("time", "", datedMoment(toldS?.[index] ?? stampS));
    if (toldS && Math.abs(toldS[index] - stampS) > 5)
      time.append(element("small", "", `data up to ${datedMoment(stampS)}`));
    return element("li", "", time, element("span", `dot ${toneOf(event)}`, inOwnNames(status, eventOf(event))));
  };
  byId("log").hidden = !events.length;
  fill(byId("events"), events.map(line).reverse());
}

function showEmbedding(status, times, { z, sensors }, isCurrent) {
  const own = sensors.map(([name, values], index) => ({
    label: sensorName(status, name),
    values,
    colour: colourOf(index),
  }));
  const fused = { label: "Together", values: z, colour: "--soft" };
  const cloud = ({ values: [xs, ys], colour }) => ({ xs, ys, colour, alpha: 0.45, radius: 2 });
  const newest = ({ values: [xs, ys], colour }) => ({
    xs: xs.slice(-1),
    ys: ys.slice(-1),
    colour,
    alpha: 1,
    radius: 6,
  });
  charts.picture.show([...own.map(cloud), ...(isCurrent ? own.map(newest) : [])], own);
  charts.traces.forEach((chart, direction) => {
    const line = (each, more) => ({ ...each, values: each.values[direction], ...more });
    chart.draw(times, [line(fused, { width: 7, alpha: 0.22 }), ...own.map((each) => line(each, { width: 1.25 }))]);
  });
}

function showLearning(times, { auc, alarm }) {
  charts.learning.draw(times, [{ label: "Pair AUC", colour: "--good", values: auc, width: 2 }], { alarm });
}

function showAgreement(times, { agreement, threshold, alarm }) {
  const lines = [
    { label: "Agreement", colour: "--ink", values: agreement },
    { label: "Threshold", colour: "--doubt", values: threshold, dash: [5, 5], width: 1.25 },
  ];
  charts.agreement.draw(times, lines, { alarm, keys: [...lines, { label: "Alarm", colour: "--bad" }] });
}

function showNames({ origin_s }, trend) {
  const columns = Object.entries(trend.columns).filter(([name]) => name.startsWith("similarity."));
  byId("named").hidden = !columns.length;
  if (!columns.length) return;
  const lines = columns.map(([name, values], i) => ({
    label: name.slice("similarity.".length),
    values,
    colour: colourOf(i + 2),
  }));
  const latest = (values) => (values.at(-1) === null ? "unknown" : `${Math.round(100 * values.at(-1))}%`);
  const keys = lines.map((line) => ({ ...line, label: `${line.label}: ${latest(line.values)}` }));
  charts.likeness.draw(timesOf(trend, origin_s), lines, { keys });
}
