// Polls the daemon while the tab is visible, and says so when it stops answering.

const POLL_MS = 1000;
const PATIENCE_MS = 5000;

const wholeRun = byId("range").querySelector("input");
let latest = null;
let heardAt = new Date();

/** The time of the latest row. */
const latestS = ({ rows, origin_s }) => (rows ? origin_s + rows.t_s.at(-1) : Date.now() / 1000);

function show() {
  const { lately, whole, status } = latest;
  ctlOptions = status.service?.ctl_options ?? [];
  document.body.classList.toggle("undated", latestS(latest) < UNIX_LIKE_S);
  byId("range").hidden = whole.t_s[0] === lately.t_s[0]; // they part once the run outgrows a trend
  showPanels(latest, { verdict: liveVerdict(latest.status), live: true, wholeRun: wholeRun.checked, tracesOf });
  showEntry();
  if (!status.service) return;
  showAlarms(status);
  followHistory(status);
}

function showContact(answers) {
  document.body.classList.toggle("gone", !answers);
  byId("source").className = `dot ${answers ? "good" : "bad"}`;
  byId("source").textContent = answers ? `Live, in ${zoneAt(Date.now() / 1000)}` : "No contact";
  byId("gone").hidden = answers;
  if (answers) return;
  document.title = "No contact · coincide";
  const since = datedMoment(heardAt / 1000);
  fill(byId("gone"), [`The daemon has not answered since ${since}. This page is out of date, and keeps trying.`]);
}

async function fetchJson(path) {
  try {
    const reply = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null;
  }
}

async function tracesOf(tag) {
  const traces = await fetchJson(
    `page-tag.json?${new URLSearchParams({ tag, ...(wholeRun.checked && { whole: 1 }) })}`,
  );
  return traces && { ...traces, times: traces.t_s };
}

async function poll() {
  const snapshot = document.hidden ? undefined : await fetchJson("page.json");
  setTimeout(poll, POLL_MS);
  if (snapshot === undefined) return;
  showContact(snapshot !== null);
  if (!snapshot) return;
  [latest, heardAt] = [snapshot, new Date()];
  show();
}

wholeRun.addEventListener("change", show);
poll();
