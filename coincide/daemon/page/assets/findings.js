// The report's headline and opening sentences. Everything here returns text.

const MAX_TOLD = 3;

function reportVerdict({ status, clocks, control, is_control, episodes }) {
  const isShared = status.verdict === "shared";
  if (clocks.length)
    return ["doubt", "The clocks are apart", "Nothing can be judged until the sensors are on one clock."];
  if (!status.tuples) return ["doubt", "No tuples were formed", "The sensors never met in time."];
  const faults = is_control ? [] : episodes.filter(({ kind }) => kind === "disagrees");
  if (faults.length) return faultVerdict(status, faults);
  const silence = silenceVerdict(status, "had gone silent by the end");
  if (silence) return silence;
  if (status.verdict === "learning")
    return ["calm", "Too short to judge", "The recording ended before there was enough evidence."];
  const why = "Shifted far apart, the sensors still seem to agree: the signals repeat or drift together.";
  if (is_control) {
    if (isShared) return ["bad", "The negative control fails", `${why} On this recording, that verdict proves little.`];
    return ["good", "The negative control passes", "Shifted far apart, the sensors are not found to share anything."];
  }
  if (isShared && control?.fails) {
    return [
      "doubt",
      "They seem to share something, but the negative control fails",
      `${why} Record for longer, with more variety.`,
    ];
  }
  if (isShared && !status.unseen) {
    const advice = "The model may have learned from this very recording, which would flatter every score here.";
    return ["doubt", "They seem to share something, but the model may have seen this data", advice];
  }
  return standingVerdict(status);
}

/** Of the alarm. One that is still raised outranks all others, but one that has lapsed does not. */
const lengthOf = ({ start_s, stop_s, lapsed_s }) => (stop_s ?? lapsed_s ?? start_s + 1e11) - start_s;

/** A fault outranks all else, even if it has passed, because its readings are still in the file. */
function faultVerdict(status, faults) {
  const longest = faults.reduce((one, other) => (lengthOf(other) > lengthOf(one) ? other : one));
  const { sensor, channel, start_s, stop_s, lapsed_s } = longest;
  const isKnown = Object.hasOwn(status.sensors, sensor);
  const name =
    isKnown && channel !== null ? channelName(status, sensor, channel) : sensor && sensorName(status, sensor);
  const unended = Number.isFinite(lapsed_s) ? "and may still be off" : "up to the end";
  const howLong = stop_s === null ? unended : `for ${duration(stop_s - start_s)}`;
  const headline = name ? `${name} disagreed with the others ${howLong}` : `The sensors disagreed ${howLong}`;
  const check = name ? "check that sensor against a reference" : "check the sensors and their clocks";
  const others = faults.length > 1 ? ` That is one of ${count(faults.length)} alarms.` : "";
  const until = stop_s === null ? "on" : `to ${datedMoment(stop_s)}`;
  const advice = `Do not rely on those readings from ${datedMoment(start_s)} ${until}, and ${check}.`;
  return ["bad", headline, advice + others];
}

/** A few sentences, each with the command that acts on it, if there is one. */
function sentencesOf(report) {
  const { status } = report;
  if (report.clocks.length) return clockSentences(report);
  const readouts = Object.keys(status.readouts).map(
    (name) => `The read-out of ${sensorName(status, name)}: ${lowered(qualityOf(status, name)[1])}`,
  );
  const texts = [
    ...alarmSentences(report),
    ...sharingSentences(report),
    ...someOf(readouts, "read-out"),
    ...offsetSentences(status),
  ];
  return texts.map((text) => [text]);
}

function someOf(sentences, one, where = "below") {
  const rest = sentences.length - MAX_TOLD;
  return rest > 0 ? [...sentences.slice(0, MAX_TOLD), `See ${counted(rest, `more ${one}`)} ${where}.`] : sentences;
}

function clockSentences({ status, clocks, recordings }) {
  const sentences = clocks.map(({ sensor, reference, offset_s, is_measured }) => {
    const [one, other] = [sensor, reference].map((name) => sensorName(status, name));
    const setting = `sensors.${sensor}.offset_s=${offset_s.toFixed(3)}`;
    const shift = offset_s - status.sensors[sensor].offset_s;
    const where = `${duration(Math.abs(shift))} ${shift > 0 ? "behind" : "ahead of"} that of ${other}`;
    if (is_measured)
      return [`By their signals, the clock of ${one} is ${where}. Replay again with:`, `--set ${setting}`];
    return [`By their first stamps, the clock of ${one} is ${where}. Their signals gave no exact offset.`];
  });
  const sync = ["coincide sync", ...recordings.map(quoted), "--out synced.npz"].join(" ");
  return [
    ...sentences,
    [
      "This measures offset and drift, and writes a recording on one clock. Add the options that chose the sensors:",
      sync,
    ],
  ];
}

function sharingSentences({ status, test, control, is_control }) {
  const inputs = inputsOf(status);
  const names = (some) =>
    listed(
      some.map((name) => sensorName(status, name)),
      4,
    );
  if (is_control || !status.tuples) return [];
  if (status.verdict === "nothing-shared") {
    const advice = "If something should, check the channels, and give a vibration or a sound a --window.";
    return [`Nothing links ${names(inputs)}. ${advice}`];
  }
  if (status.verdict !== "shared")
    return [
      `That cannot be settled with ${counted(status.tuples, "tuple")}. Record for longer, while the rig changes.`,
    ];
  const sentences = control?.fails ? [] : quantitySentences(status);
  if (test.ours && !test.is_telling) {
    sentences.push("The neural networks have learned little of it, so use the variables and not z.");
  } else if (test.ours) {
    const shifted = Number.isFinite(control?.auc)
      ? `, against ${percent(control.auc)} with the sensors shifted apart`
      : "";
    const skill = `tells a true moment from a false one ${(100 * test.ours.auc).toFixed(1)}% of the time`;
    sentences.push(`In the last ${duration(test.span_s)}, the model ${skill}${shifted}. Chance is 50%.`);
  }
  const grouped = new Set(status.groups.flat());
  const alone = inputs.filter((name) => !grouped.has(name) && !status.sensors[name].shares);
  if (status.groups.length > 1) sentences.push(`The sensors fall into ${status.groups.length} groups.`);
  if (grouped.size && alone.length) sentences.push(`Nothing was found to link ${names(alone)} to the others.`);
  return sentences;
}

function alarmSentences({ status, episodes }) {
  if (!episodes.length) return status.armed && status.verdict === "shared" ? ["No alarm was raised."] : [];
  const weight = (episode) => (episode.kind === "disagrees" ? 1e12 : 0) + lengthOf(episode);
  const told = episodes
    .toSorted((one, other) => weight(other) - weight(one))
    .map(({ message, start_s, stop_s, lapsed_s }) => {
      const end = stop_s === null ? "the end" : datedMoment(stop_s);
      const until = Number.isFinite(lapsed_s) ? ", and not seen to end" : ` to ${end}`;
      return `From ${datedMoment(start_s)}${until}: ${inOwnNames(status, message)}`;
    });
  return someOf(told, "alarm", "among the events");
}

/** An offset that was seen and not applied. */
function offsetSentences(status) {
  const isOff = ({ offset_estimate_s, offset_s, rate_hz }) =>
    offset_estimate_s !== null && Math.abs(offset_estimate_s - offset_s) > 2 / rate_hz;
  const sentences = inputsOf(status)
    .filter((name) => isOff(status.sensors[name]))
    .map((name) => {
      const offset = signed(status.sensors[name].offset_estimate_s, duration);
      const cause = "That is a physical delay, or a clock error that coincide sync can remove.";
      return `${sensorName(status, name)} fits best at an offset of ${offset}. ${cause}`;
    });
  return someOf(sentences, "offset");
}
