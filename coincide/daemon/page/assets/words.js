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

/** A stream time, as exact as is needed to tell it from one that is `stepS` away. */
function moment(timeS, stepS = 1) {
  const decimals = Math.min(3, Math.max(0, Math.ceil(-Math.log10(stepS))));
  if (timeS < UNIX_LIKE_S) return `${timeS.toLocaleString("en", { maximumFractionDigits: decimals })} s`;
  const day = { month: "short", day: "numeric" };
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const seconds = stepS < 60 && { second: "2-digit", fractionalSecondDigits: decimals || undefined };
  return new Date(Math.round(1000 * timeS)).toLocaleString("en", stepS < 86400 ? { ...clock, ...seconds } : day);
}

function datedMoment(timeS) {
  return timeS < UNIX_LIKE_S ? moment(timeS, 0.1) : `${moment(timeS, 86400)}, ${moment(timeS)}`;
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
  return `${sensor}: ${ownName(status, sensor, channel) || `channel ${channel}`}`;
}

/** A message that begins with a sensor's name. */
const inOwnNames = (status, message) => message.replace(/^[\w-]+(?= )/, (word) => sensorName(status, word));

/** A word as a shell takes it. */
const quoted = (word) => (/^[\w./=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const ctl = (...words) => ["coincide ctl CONFIG", ...words.map(quoted)].join(" ");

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
  const lost = sensor.lost_messages && `${count(sensor.lost_messages)} messages lost on the way`;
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
  return event.message ?? [event.kind, event.sensor, event.value].filter((part) => part !== undefined).join(" ");
}
