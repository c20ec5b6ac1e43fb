// For a plant: groups, novelty, and the tags by how far they are from what the others expect.

const MAX_GROUPS = 12;
const NAMES_A_GROUP = 12;
const FAR_OFF = 5;

const tagChart = new TimeChart(byId("tag-chart"), {});
const noveltyChart = new TimeChart(byId("novelty"), {
  y: { range: (plot, low, high) => [0, Math.min(5, Math.max(1.3, 1.05 * high))] },
});
const tagList = new LongList(byId("tag-list"), 8);
let chosenTag = null;

byId("tag-list").addEventListener("click", ({ target }) => {
  chosenTag = target.closest("tr")?.querySelector("button")?.dataset.key ?? chosenTag;
  tagList.redraw();
});

/** Why a tag has no expected value. */
function whyUnexpected(status, sensor, channel, grouped) {
  if (status.sensors[sensor].kinds[channel] === "total") return "it is a running total, which no one row determines";
  if (grouped.has(sensor)) return "the other sensors tell too little of it";
  return "no other sensor has been seen to move with it";
}

/** Those at fault first, then the silent, then the furthest off, and last those that nothing can check. */
function rankedTags(status, tags) {
  const grouped = new Set(status.groups.flat());
  const described = tags.map((each) => {
    const [sensor, place] = each.tag.split("/");
    const { faulty_channels, changed, state, detectable } = status.sensors[sensor];
    const channel = Number(place);
    // Once its alarm has lapsed, the status no longer says which of a sensor's channels has changed.
    const isFaulty = faulty_channels.length ? faulty_channels.includes(channel) : changed;
    const flag = state === "stale" ? "Silent" : isFaulty ? (changed ? "Changed" : "Disagrees") : "";
    const rank = (isFaulty ? 2e9 : flag ? 1e9 : 0) + (each.off === null ? -1 : Math.abs(each.off));
    const name = channelName(status, sensor, channel);
    const unit = unitOf(status, sensor, channel);
    const whyNot = whyUnexpected(status, sensor, channel, grouped);
    return { ...each, name, unit, flag, rank, whyNot, least: detectable[channel] ?? null };
  });
  return described.sort((one, other) => other.rank - one.rank);
}

function tagCells({ tag, name, unit, flag, least, whyNot, measured, expected, off, t_s }, origin_s, isChosen) {
  const button = element("button", "link", name);
  button.dataset.key = tag;
  button.setAttribute("aria-pressed", isChosen);
  const when = off !== null && t_s !== undefined && datedMoment(t_s + origin_s);
  const title = [button, when, flag && element("span", "flag bad", flag)];
  const seen = [least === null ? "Not watched" : withUnit(figure(least, 2), unit)];
  if (off === null) {
    const plain = (value) => withUnit(figure(value, 4), unit);
    return [
      title,
      [measured === null ? "No reading" : plain(measured)],
      expected === null ? ["None", whyNot] : [plain(expected), "from those that are heard"],
      ["Not judged"],
      seen,
    ];
  }
  const usual = Math.abs(measured - expected) / Math.max(0.1, Math.abs(off));
  const shown = (value) => withUnit(toWithin(value, usual), unit);
  const difference = element("span", Math.abs(off) >= FAR_OFF ? "flag bad" : "", signed(measured - expected, shown));
  return [title, [shown(measured)], [shown(expected)], [difference, `${Math.abs(off).toFixed(1)} × usual`], seen];
}

/** `tracesOf(tag)` promises {times, measured, expected} and perhaps `stretches` to shade, or null. */
function showTags({ status, tags, origin_s }, tracesOf) {
  byId("tags").hidden = !tags.some(({ measured }) => measured !== null);
  if (byId("tags").hidden) return;
  const ranked = rankedTags(status, tags);
  tagList.show(["Tag", "Measured", "Expected", "Off by", "Least bias seen"], ranked, (shown) => {
    const chosen = ranked.find(({ tag }) => tag === chosenTag) ?? ranked[0];
    drawTag(chosen, tracesOf);
    return shown.map((each) => tagCells(each, origin_s, each === chosen));
  });
}

let tagRequests = 0;
async function drawTag({ tag, name, unit }, tracesOf) {
  const request = ++tagRequests;
  const traces = await tracesOf(tag);
  if (request !== tagRequests || !traces) return;
  fill(byId("tag-name"), [unit ? `${name}, in ${unit}` : name]);
  const { times, measured, expected, stretches = [] } = traces;
  const lines = [
    { label: "Measured", colour: colourOf(1), values: measured },
    { label: "Expected from the others", colour: colourOf(0), values: expected },
  ];
  const keys = [...lines, ...(stretches.length ? [{ label: "Episode", colour: "--bad" }] : [])];
  tagChart.draw(times, lines, { paint: shadingOf(stretches), keys });
}

function showNovelty({ origin_s }, trend) {
  byId("novel").hidden = !trend.columns.novelty?.some(Number.isFinite);
  if (byId("novel").hidden) return;
  const values = trend.columns.novelty;
  noveltyChart.draw(timesOf(trend, origin_s), [
    {
      label: `Novelty: ${values.at(-1)?.toFixed(2) ?? "unknown"}`,
      colour: "--ink",
      values: values.map((each) => each && Math.min(each, 5)),
    },
    { label: "Threshold", colour: "--doubt", values: values.map(() => 1), dash: [5, 5], width: 1.25 },
  ]);
}

function showGroups(status) {
  const inputs = inputsOf(status);
  byId("grouped").hidden = inputs.length < 3 || !status.groups.length;
  const grouped = new Set(status.groups.flat());
  const alone = inputs.filter((name) => !grouped.has(name));
  const line = (title, names) =>
    element(
      "p",
      "",
      element("strong", "", title),
      " ",
      listed(
        names.map((name) => sensorName(status, name)),
        NAMES_A_GROUP,
      ),
    );
  const rest = status.groups.length - MAX_GROUPS;
  fill(byId("groups"), [
    ...status.groups.slice(0, MAX_GROUPS).map((names) => line(`${names.length} together:`, names)),
    ...(rest > 0 ? [element("p", "", `And ${counted(rest, "smaller group")}.`)] : []),
    ...(alone.length ? [line(`${alone.length} in no group:`, alone)] : []),
  ]);
}
