// The status in plain words. Everything here returns text, never markup.

const UNIX_LIKE_S = 473e6; // a clock that is past 1985 is taken to be Unix time

const sum = (values) => values.reduce((total, value) => total + value, 0);
const product = (values) => values.reduce((total, value) => total * value, 1);
const count = (value) => value.toLocaleString("en");
const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
const figure = (value, digits) => value.toLocaleString("en", { maximumSignificantDigits: digits });
const withUnit = (number, unit) => (unit ? `${number} ${unit}` : number);
const lowered = (sentence) => sentence[0].toLowerCase() + sentence.slice(1);
const percent = (share) => (share > 0 && share < 0.001 ? "< 0.1%" : `${figure(100 * share, 2)}%`);
const signed = (value, format) => (value < 0 ? "−" : "+") + format(Math.abs(value));

function duration(seconds) {
  const units = [
    ["days", 86400, 2],
    ["h", 3600, 2],
    ["min", 60, 10],
    ["s", 1, 1],
  ];
  const [unit, size] = units.find(([, size, least]) => seconds >= least * size) ?? ["ms", 1e-3];
  return `${figure(seconds / size, 3)} ${unit}`;
}

/** How many seconds the page's clocks are ahead of UTC. A report puts its file's in place of the browser's. */
let zoneOffsetS = (timeS) => -60 * new Date(1000 * timeS).getTimezoneOffset();

/** A date whose UTC fields are what those clocks showed. */
const wallClock = (timeS) => new Date(Math.round(1000 * (timeS + zoneOffsetS(timeS))));

function zoneAt(timeS) {
  const offsetS = zoneOffsetS(timeS);
  return offsetS ? `UTC${signed(offsetS, (size) => new Date(1000 * size).toISOString().slice(11, 16))}` : "UTC";
}

/** A time that is no date, such as "62.5 s" or "4 d 2 h". */
function elapsed(timeS, stepS, decimals) {
  const seconds = (value) => value.toLocaleString("en", { maximumFractionDigits: decimals });
  if (timeS < 0) return `−${elapsed(-timeS, stepS, decimals)}`;
  if (timeS < (stepS < 60 ? 600 : 60)) return `${seconds(timeS)} s`;
  const whole = +timeS.toFixed(decimals);
  const parts = [
    [Math.floor(whole / 86400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "min"],
    [whole % 60, "s"],
  ];
  return parts.flatMap(([size, unit]) => (size ? [`${seconds(size)} ${unit}`] : [])).join(" ");
}

/** A stream time, as exact as is needed to tell it from one that is `stepS` away. Midnight is given as its day. */
function moment(timeS, stepS = 1) {
  const decimals = Math.min(3, Math.max(0, Math.ceil(-Math.log10(stepS))));
  if (timeS < UNIX_LIKE_S) return elapsed(timeS, stepS, decimals);
  const wall = wallClock(timeS);
  if (stepS >= 86400 || (stepS >= 3600 && wall % 86400000 === 0)) {
    const year = stepS >= 90 * 86400 ? "numeric" : undefined;
    return wall.toLocaleString("en", { month: "short", day: "numeric", year, timeZone: "UTC" });
  }
  return wall.toISOString().slice(11, stepS >= 60 ? 16 : decimals ? 20 + decimals : 19);
}

function datedMoment(timeS) {
  if (timeS < UNIX_LIKE_S) return moment(timeS, 0.1);
  return `${wallClock(timeS).toISOString().slice(0, 19).replace("T", " ")} ${zoneAt(timeS)}`;
}

/** With just the digits that mean something in a value that is known to about `doubt`. */
function toWithin(value, doubt) {
  if (!(doubt > 1e-12)) return figure(value, 4);
  const digits = Math.max(0, 1 - Math.floor(Math.log10(doubt)));
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function listed(names, most) {
  const shown = names.length > most ? [...names.slice(0, most - 1), `${count(names.length - most + 1)} more`] : names;
  return new Intl.ListFormat("en-GB").format(shown);
}

const inputsOf = (status) =>
  Object.keys(status.sensors)
    .filter((name) => !Object.hasOwn(status.readouts, name))
    .sort();
const unitOf = (status, sensor, channel) => status.sensors[sensor].units[channel] ?? "";

/** As the source calls it, less a unit in brackets. */
function ownName(status, sensor, channel) {
  const [name, unit] = [status.sensors[sensor].channels[channel] ?? "", unitOf(status, sensor, channel)];
  const suffix = [`[${unit}]`, `(${unit})`].find((each) => name.endsWith(each));
  return suffix ? name.slice(0, -suffix.length).trim() : name;
}

/** A sensor that was named after its one column is called as the file calls that. */
function sensorName(status, sensor) {
  const own = status.sensors[sensor]?.channels?.length === 1 && ownName(status, sensor, 0);
  const letters = (text) => text.replace(/[^a-z0-9]/gi, "").toLowerCase();
  if (!own) return sensor;
  return [own, own.normalize("NFKD")].map(letters).includes(letters(sensor)) ? own : `${sensor}: ${own}`;
}

function channelName(status, sensor, channel, isOneOfSeveral = false) {
  const { channels, shape } = status.sensors[sensor];
  if (!isOneOfSeveral && !channel && channels.length <= 1 && product(shape ?? []) === 1)
    return sensorName(status, sensor);
  return `${sensor}: ${ownName(status, sensor, channel) || `channel [${channel}]`}`;
}

/** A message that begins with a sensor's name. */
const inOwnNames = (status, message) => message.replace(/^[\w-]+(?= )/, (word) => sensorName(status, word));

/** A word as a shell takes it. Double quotes are used where they can be, since they also work on Windows. */
function quoted(word) {
  if (/^[\w./=:-]+$/.test(word)) return word;
  return /["$`!\n]|\\(\\|$)/.test(word) ? `'${word.replaceAll("'", "'\\''")}'` : `"${word}"`;
}

/** What leads `ctl` to this daemon. The live page learns it from the status. */
let ctlOptions = [];
const ctl = (...words) => ["coincide", "ctl", ...ctlOptions, ...words].map(quoted).join(" ");

function stateOf(name, status, live) {
  const sensor = status.sensors[name];
  if (Object.hasOwn(status.readouts, name))
    return ["calm", status.readouts[name].role === "label" ? "Label" : "Reference"];
  if (sensor.state === "waiting") return ["doubt", "Nothing received"];
  if (sensor.state === "stale") return ["bad", "Silent"];
  if (sensor.changed) return ["bad", "Changed"];
  if (sensor.disagrees) return ["bad", "Disagrees"];
  const isAlone = !sensor.shares && status.groups.length && !status.groups.some((group) => group.includes(name));
  if (status.verdict === "shared" && isAlone) return ["doubt", "Shares nothing"];
  return ["good", live ? "Live" : "Read"];
}

// Each gives a cell's text, then its small print.

function rateOf(sensor) {
  if (!sensor.rate_hz) return ["–"];
  const rate = sensor.rate_hz >= 0.5 ? `${figure(sensor.rate_hz, 4)} Hz` : `every ${duration(1 / sensor.rate_hz)}`;
  return [rate, sensor.jitter_s >= 5e-6 && `jitter ${duration(sensor.jitter_s)}`];
}

function lossOf(sensor) {
  const reasons = (counts, fate) => Object.entries(counts).map(([why, n]) => n && `${count(n)} ${fate} (${why})`);
  const lost = sensor.lost_messages && `${counted(sensor.lost_messages, "message")} lost on the way`;
  const details = [...reasons(sensor.dropped, "dropped"), ...reasons(sensor.rejected, "rejected"), lost].filter(
    Boolean,
  );
  const dropped = sum(Object.values(sensor.dropped));
  if (dropped) return [`${percent(dropped / sensor.received)} dropped`, ...details];
  return details.length ? details : ["None seen"];
}

function clockOf(sensor) {
  const { offset_s, offset_estimate_s, drift_ppm } = sensor;
  const unapplied = offset_estimate_s !== null && Math.abs(offset_estimate_s - offset_s) >= 1e-3;
  return [
    offset_s ? `Shifted ${signed(offset_s, duration)}` : "As stamped",
    unapplied && `signals fit best at ${signed(offset_estimate_s, duration)}`,
    Math.abs(drift_ppm) >= 1 && `drift ${signed(drift_ppm, Math.round)} ppm`,
  ];
}

function eventOf(event) {
  const words =
    event.message ?? [event.kind, event.sensor, event.value].filter((part) => (part ?? "") !== "").join(" ");
  // An event is stamped when the alarm changed, which is after the fault did.
  if (event.until_ns) return `${words} The fault ended at ${datedMoment(event.until_ns / 1e9)}.`;
  return event.since_ns ? `${words} It began at ${datedMoment(event.since_ns / 1e9)}.` : words;
}
