// What the top of the page says: a headline, a few figures, and notices. Everything here returns text.

/** Causes in a diagnosis under which a sensor may be sending, and yet is in no tuple. */
const SHUT_OUT = ["epochs-apart", "wrong-unit", "rejected", "bad-values", "stray-stamps", "repeated-stamps", "stale"];

/** The inputs that are in the tuples now. */
function presentInputs(status) {
  const shutOut = new Set(status.diagnosis.filter(({ cause }) => SHUT_OUT.includes(cause)).map(({ sensor }) => sensor));
  return inputsOf(status).filter((name) => status.sensors[name].state === "live" && !shutOut.has(name));
}

/** Each verdict is a tone, a headline and advice. A fault of the moment outranks the standing verdict. */
function liveVerdict(status) {
  const inputs = inputsOf(status);
  const present = presentInputs(status);
  if (inputs.every((name) => status.sensors[name].state === "waiting")) {
    return ["calm", "Waiting for the sensors", "No sample has arrived yet."];
  }
  if (present.length < 2) {
    const who = present.length ? `Only ${sensorName(status, present[0])} is` : "No sensor is";
    return [
      "doubt",
      "Nothing can be judged",
      `${who} sending usable samples, and it takes two. All below is from before.`,
    ];
  }
  if (status.alarm) return alarmVerdict(status);
  const silence = silenceVerdict(status);
  if (silence) return silence;
  if (status.novel) {
    const leading = Object.keys(status.novelty_shares).map((name) => sensorName(status, name));
    const most = leading.length ? ` It shows most in ${listed(leading, 3)}.` : "";
    return ["doubt", "The rig is unlike its usual self", `No one sensor is to blame.${most}`];
  }
  if (status.idle) return ["calm", "The signals have gone quiet", "Learning and the alarm pause until they move."];
  if (status.verdict !== "learning") return standingVerdict(status);
  if (!status.model) return ["calm", "Learning", "The first model needs up to 30 s of samples that coincide."];
  return ["calm", "Learning", "It is too early to say whether the sensors share anything."];
}

/** Null while every sensor is heard. */
function silenceVerdict(status, words) {
  const inputs = inputsOf(status);
  const present = new Set(presentInputs(status));
  const silent = inputs.filter((name) => !present.has(name)).map((name) => sensorName(status, name));
  if (!silent.length) return null;
  const [who, is] =
    silent.length > 1 ? [`${count(silent.length)} of ${count(inputs.length)} sensors`, "are"] : [silent[0], "is"];
  const standIn = "What the others expect stands in, where they can tell.";
  const advice = `Nothing usable comes from ${listed(silent, 6)}. Check the links. ${standIn}`;
  return ["doubt", `${who} ${words ?? `${is} silent`}`, advice];
}

function alarmVerdict(status) {
  const since = `Since ${datedMoment(status.alarm.since_ns / 1e9)}.`;
  const culprits = inputsOf(status).filter((name) => status.sensors[name].disagrees);
  const names = listed(
    culprits.map((name) => sensorName(status, name)),
    3,
  );
  if (!culprits.length) {
    return ["bad", "The sensors disagree", `${since} None can be singled out, so do not rely on the embedding.`];
  }
  if (culprits.length > 1) return ["bad", `${names} disagree with the others`, since];
  const { deviation, faulty_channels, is_offset, finding } = status.sensors[culprits[0]];
  const [channel] = faulty_channels;
  const subject = faulty_channels.length === 1 ? channelName(status, culprits[0], channel) : names;
  const headline = `${subject} disagrees with the others`;
  if (finding && !is_offset) return ["bad", headline, `${inOwnNames(status, finding)} ${since}`];
  if (deviation === null) return ["bad", headline, `${since} The embedding leaves it out.`];
  const size = withUnit(figure(Math.abs(deviation), 3), unitOf(status, culprits[0], channel));
  return ["bad", headline, `It reads ${size} ${deviation > 0 ? "above" : "below"} what they expect. ${since}`];
}

function standingVerdict(status) {
  if (status.verdict === "shared") {
    const advice = sharingAdvice(status) || "They agree on data that the model has never seen.";
    return ["good", "The sensors share a hidden variable", advice];
  }
  if (status.verdict === "nothing-shared") {
    const finding = "There was enough data to find a common variable, and there is none. The embedding means nothing.";
    return ["doubt", "The sensors share nothing", finding];
  }
  const why = "The signals are too slow, too regular or too weakly related. Do not rely on the embedding.";
  return ["doubt", "Cannot tell whether they share anything", `${why} ${sharingAdvice(status)}`.trim()];
}

function figuresOf(status, isBlind) {
  return [
    ["Pair AUC", status.pair_auc?.toFixed(3) ?? "–"],
    ["Quantities", status.quantities.length || "–"],
    ["Alarm", status.alarm ? "Raised" : isBlind ? "Paused" : status.armed ? "Armed" : "Not armed"],
    [status.frozen ? "Model, frozen" : "Model", status.model || "–"],
  ];
}

/** Once the alarm is armed: the tags in which a bias would pass in silence. */
function unwatchedSentence(status) {
  const isUnwatched = ({ detectable }) => detectable.length > 0 && detectable.every((least) => least === null);
  const names = inputsOf(status).filter((name) => isUnwatched(status.sensors[name]));
  const shown = names.map((name) => sensorName(status, name));
  return status.armed && names.length ? `Not watched for bias: ${listed(shown, 12)}.` : null;
}

/** Each is a text, and perhaps a command that deals with it. */
function noticesOf(status, live) {
  const hum = status.hum_hz && `What the sensors share may be mains hum, at ${status.hum_hz} Hz.`;
  const drift =
    status.drift_deferred && "Not watched for slow drift: it takes a whole day to tell one from the day's cycle.";
  const changed = inputsOf(status)
    .filter((name) => status.sensors[name].changed || (live && status.sensors[name].disagrees))
    .map((name) => {
      const text = status.sensors[name].changed ? `${sensorName(status, name)} has changed for good.` : "";
      const check = `Check ${text ? "it" : sensorName(status, name)} against a reference, and mend it.`;
      const step = `${check} If it reads true, take this as its new normal:`;
      return live ? [`${text} ${step}`.trim(), ctl("accept", name)] : [text];
    });
  const problems = ["checkpoints", "journal", "notices"].map((part) => status.service?.[part].problem);
  const others = [
    hum,
    unwatchedSentence(status),
    drift,
    ...problems,
    ...status.diagnosis.map(({ message }) => message),
  ];
  return [...changed, ...others.filter(Boolean).map((text) => [text])];
}
