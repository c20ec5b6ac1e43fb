// The shared variables of each time scale, with the channels and bands that carry them.

const SCALE_VERDICTS = {
  shared: "nothing named yet",
  "nothing-shared": "nothing shared",
  "cannot-tell": "cannot tell",
};

function carrierName(status, { sensor, channel, feature, band_hz }) {
  const { channels, shape } = status.sensors[sensor];
  const isPlain = channels.length <= 1 && (channel === channels[0] || (channel === "0" && product(shape ?? []) === 1));
  const name = isPlain
    ? sensorName(status, sensor)
    : `${sensor}: ${/^\d+( to \d+)?$/.test(channel) ? "channel " : ""}${channel}`;
  if (feature !== "band") return feature === "level" ? name : `${name} (${feature})`;
  const [low, high] = band_hz;
  const band =
    low >= 0.05 || !low
      ? `${figure(low, 2)} to ${figure(high, 2)} Hz`
      : `${duration(1 / high)} to ${duration(1 / low)} a cycle`;
  return `${name} (power at ${band})`;
}

/** A variable of the towers may follow no one channel, and is then told by its sensors' shares. */
function carriersOf(status, { carriers, sensors }) {
  const close = carriers.filter(({ sensor, correlation }) => Math.abs(correlation) >= 0.3 && sensor in status.sensors);
  if (close.length)
    return close.map((each) => [carrierName(status, each), signed(each.correlation, (r) => r.toFixed(2))]);
  return Object.entries(sensors)
    .slice(0, 4)
    .map(([name, share]) => [sensorName(status, name), `${percent(share)} of it`]);
}

function variablesByScale({ scales, variables }) {
  const named = Object.entries(variables);
  return scales.map((scale) => ({ ...scale, variables: named.filter(([, each]) => each.scale_s === scale.scale_s) }));
}

function variableItem(status, [name, variable], index, isDrawn) {
  const title = element("strong", "", isDrawn ? key(colourOf(index), name) : name);
  const carriers = carriersOf(status, variable).map(([what, how]) =>
    element("span", "chip", what, " ", element("small", "", how)),
  );
  const strength = element("small", "", `strength ${variable.strength.toFixed(2)}`);
  return element("div", "variable", element("div", "", title, " ", strength), element("div", "chips", ...carriers));
}

const scaleCards = new Cards(byId("scales"), (card) => {
  const [title, first, summary, rest, host] = [
    ["h3", ""],
    ["div", ""],
    ["summary", ""],
    ["div", ""],
    ["div", "chart low"],
  ].map((each) => element(...each));
  const more = element("details", "", summary, rest);
  card.append(element("div", "", title, first, more), host);
  return { title, first, more, summary, rest, chart: new TimeChart(host, { y: WITHIN_FIVE }) };
});

function showVariables({ status, rows, origin_s }, trend) {
  const scales = variablesByScale(status);
  const proven = scales.filter((scale) => scale.variables.length && scale.verdict === "shared");
  byId("variables").hidden = !proven.length || !rows;
  if (byId("variables").hidden) return;
  const words = ({ verdict, variables }) => (variables.length ? "no longer proven" : SCALE_VERDICTS[verdict]);
  const others = scales
    .filter((scale) => !proven.includes(scale))
    .map((scale) => `${duration(scale.scale_s)}: ${words(scale)}`);
  fill(byId("other-scales"), others.length ? [`Other time scales. ${others.join("; ")}.`] : []);
  scaleCards.show(
    proven.map((scale) => scales.indexOf(scale)),
    (card, place) => {
      const { scale_s, variables } = scales[place];
      // A trend's points are means, in which a faster variable would be lost.
      const source = trend.t_s.length > 20 && usualStep(trend.t_s) <= scale_s ? trend : rows;
      const drawn = variables.filter(([name]) => `variable.${name}` in source.columns);
      const rest = variables.filter((each) => !drawn.includes(each));
      const hidden =
        !place &&
        status.hidden_variables &&
        `: ${counted(status.hidden_variables, "independent quantity", "independent quantities")}`;
      fill(card.title, [place ? `Over ${duration(scale_s)}` : `From row to row (${duration(scale_s)})${hidden || ""}`]);
      fill(
        card.first,
        drawn.map((each, index) => variableItem(status, each, index, true)),
      );
      fill(card.summary, [`${rest.length} more`]);
      fill(
        card.rest,
        rest.map((each) => variableItem(status, each)),
      );
      card.more.hidden = !rest.length;
      const lines = drawn.map(([label], index) => ({
        label,
        colour: colourOf(index),
        values: source.columns[`variable.${label}`],
      }));
      card.chart.draw(timesOf(source, origin_s), lines, { keys: [] });
    },
  );
}
