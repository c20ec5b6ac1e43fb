// What is shared: the quantities first, and the other variables out of the way.

const MAX_DRAWN_QUANTITIES = 8;
const MAX_TOLD_QUANTITIES = 4;
const MIN_CORRELATION = 0.3;
const MIN_LISTED_STRENGTH = 0.25;
const SCALE_VERDICTS = { shared: "shared", "nothing-shared": "nothing shared", "cannot-tell": "cannot tell" };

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

/** A variable of the towers may follow no one channel. */
function carriersOf(status, { carriers }) {
  return carriers
    .filter(({ sensor, correlation }) => Math.abs(correlation) >= MIN_CORRELATION && sensor in status.sensors)
    .map((each) => [carrierName(status, each), signed(each.correlation, (r) => r.toFixed(2))]);
}

function seenBy(status, { sensors }) {
  const names = sensors.map((name) => sensorName(status, name));
  return listed(names, 8);
}

/** What the headline adds to the verdict. */
function sharingAdvice(status) {
  const { quantities, needed_s } = status;
  if (needed_s) return `Telling would take at least ${duration(needed_s)} more of such data.`;
  if (!quantities.length) return "";
  if (quantities.length === 1) return `One quantity is shared, by ${seenBy(status, quantities[0])}.`;
  return `${quantities.length} quantities are shared.`;
}

/** The report's sentences: one for each of the clearest quantities. */
function quantitySentences(status) {
  const sentences = status.quantities.slice(0, MAX_TOLD_QUANTITIES).map((quantity) => {
    const carriers = carriersOf(status, status.variables[quantity.variable]).map(([what]) => what);
    const seen = `${quantity.variable} is seen by ${seenBy(status, quantity)}`;
    const pace = `It changes within ${duration(quantity.scale_s)}, at strength ${quantity.strength.toFixed(2)}`;
    const isTelling = quantity.sensors.some((name) => status.sensors[name].channels.length > 1);
    return `${seen}. ${pace}${isTelling && carriers.length ? `, and follows ${listed(carriers, 4)}` : ""}.`;
  });
  const rest = status.quantities.length - sentences.length;
  return rest ? [...sentences, `See ${counted(rest, "more quantity", "more quantities")} below.`] : sentences;
}

function variableItem(status, name) {
  const variable = status.variables[name];
  const carriers = carriersOf(status, variable).map(([what, how]) =>
    element("span", "chip", what, " ", element("small", "", how)),
  );
  const strength = element("small", "", `strength ${variable.strength.toFixed(2)}`);
  const title = element("div", "", element("strong", "", name), " ", strength);
  return element("div", "variable", title, element("div", "chips", ...carriers));
}

const quantityCards = new Cards(byId("scales"), (card) => {
  const words = element("div", "");
  const host = element("div", "chart low");
  card.append(words, host);
  return { words, chart: new TimeChart(host, { y: WITHIN_FIVE }) };
});

function showVariables({ status, rows, origin_s, trend }) {
  byId("variables").hidden = !status.quantities.length || !rows;
  if (byId("variables").hidden) return;
  const drawn = status.quantities.slice(0, MAX_DRAWN_QUANTITIES);
  quantityCards.show([...drawn.keys()], (card, place) => {
    const quantity = drawn[place];
    const column = `variable.${quantity.variable}`;
    const pace = element("small", "", `It changes within ${duration(quantity.scale_s)}.`);
    const title = element("h3", "", `Seen by ${seenBy(status, quantity)}`);
    fill(card.words, [title, pace, variableItem(status, quantity.variable)]);

    // A trend's points are means, in which a faster quantity would be lost.
    const isSlow = column in trend.columns && trend.t_s.length > 20 && usualStep(trend.t_s) <= quantity.scale_s;
    const source = isSlow ? trend : rows;
    const line = { label: quantity.variable, colour: colourOf(place), values: source.columns[column] };
    card.chart.draw(timesOf(source, origin_s), line.values ? [line] : [], { keys: [] });
  });
  showOtherVariables(status, drawn);
}

function showOtherVariables(status, drawn) {
  const holding = new Set(status.scales.filter(({ verdict }) => verdict === "shared").map(({ scale_s }) => scale_s));
  const others = Object.entries(status.variables)
    .filter(([name]) => !drawn.some(({ variable }) => variable === name))
    .filter(([, { scale_s, strength }]) => holding.has(scale_s) && strength >= MIN_LISTED_STRENGTH)
    .map(([name]) => variableItem(status, name));
  const scales = status.scales.map(({ scale_s, verdict }) => `${duration(scale_s)}: ${SCALE_VERDICTS[verdict]}`);
  fill(byId("other-variables"), [element("small", "", `By time scale. ${scales.join("; ")}.`), ...others]);
}
