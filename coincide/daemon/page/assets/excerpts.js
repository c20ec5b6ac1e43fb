// The report's close-ups: the raw signal round each of the chief episodes.

function showExcerpts({ status, excerpts }) {
  byId("excerpts").hidden = !excerpts.length;
  for (const { sensor, channel, t_s, values, start_s, stop_s } of excerpts) {
    const host = element("div", "chart low");
    const name = channelName(status, sensor, channel);
    const unit = unitOf(status, sensor, channel);
    const title = element("h3", "", `${name}, round ${datedMoment(start_s)}`);
    byId("signals").append(element("figure", "", title, host));
    const line = { label: unit ? `As recorded, in ${unit}` : "As recorded", colour: colourOf(1), values, width: 1 };
    new TimeChart(host, {}).draw(t_s, [line], {
      paint: shadingOf([[start_s, stop_s ?? Infinity]]),
      keys: [line, { label: "Episode", colour: "--bad" }],
    });
  }
}
