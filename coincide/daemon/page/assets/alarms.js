// Episodes with their states: those that still need somebody, and those of the history.

const ALARM_STATES = {
  unacknowledged: ["bad", "Unacknowledged"],
  acknowledged: ["doubt", "Acknowledged"],
  "returned-unacknowledged": ["doubt", "Cleared, unacknowledged"],
  shelved: ["calm", "Shelved"],
  "lapsed-unacknowledged": ["bad", "May still be off, unacknowledged"],
  lapsed: ["doubt", "May still be off"],
  normal: ["good", "Cleared"],
};

function whenOf({ start_ns, end_ns, cleared_ns }) {
  const start = datedMoment(start_ns / 1e9);
  if (cleared_ns === null) return `Since ${start}.`;
  return end_ns === null
    ? `From ${start}. Its end was not seen.`
    : `From ${start}, for ${duration((end_ns - start_ns) / 1e9)}.`;
}

const deedOf = ({ who, command, text }) => `${who}: ${command}. ${text}`;

function episodeItem(status, episode) {
  const { id, state, kind, sensor, message, cleared_ns, actions = [] } = episode;
  const [tone, label] = ALARM_STATES[state];
  const what = `episode ${id}`;
  const isOwn = kind === "disagrees" && Object.hasOwn(status.sensors, sensor);
  const isFlagged = isOwn && (cleared_ns === null || (state.startsWith("lapsed") && status.sensors[sensor].changed));
  const buttons = [
    state.endsWith("unacknowledged") && orderButton("Acknowledge", "acknowledge", what, `#${id}`),
    !["shelved", "lapsed", "normal"].includes(state) && orderButton("Shelve", "shelve", what, `#${id}`),
    orderButton("Comment", "comment", what, `#${id}`),
    isFlagged && orderButton("Accept", "accept", sensorName(status, sensor), sensor),
  ];
  const title = element("button", "link", inOwnNames(status, message));
  Object.assign(title.dataset, { key: `episode ${id}`, episode: JSON.stringify({ ...episode, actions: [] }) });
  title.title = "Show it in the history";
  const words = element(
    "div",
    "",
    title,
    element("small", "", element("span", `flag dot ${tone}`, label), `. Episode ${id}. ${whenOf(episode)}`),
    ...actions.map((action) => element("small", "", `${datedMoment(action.seen_ns / 1e9)}, ${deedOf(action)}`)),
  );
  return element("li", "", words, element("div", "buttons", ...buttons.filter(Boolean)));
}

function showAlarms(status) {
  const { episodes, unacknowledged, shelved_until_ns } = status.service.alarms;
  const shelves = Object.entries(shelved_until_ns).map(([subject, until_ns]) => {
    const name = subject ? sensorName(status, subject) : "the rig";
    const text = `The alarm against ${name} is shelved until ${datedMoment(until_ns / 1e9)}.`;
    return element("p", "buttons", text, orderButton("Unshelve", "unshelve", name, subject));
  });
  byId("alarms").hidden = !episodes.length && !shelves.length;
  byId("acknowledge-all").hidden = unacknowledged < 2;
  fill(byId("standing"), episodes.map((episode) => episodeItem(status, episode)).reverse());
  fill(byId("shelves"), shelves);
}
