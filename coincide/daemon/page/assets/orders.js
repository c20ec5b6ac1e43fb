// An operator's orders. With a token in the config the page sends them, and without one it gives the command to copy.

const orderDialog = byId("order");
const orderForm = orderDialog.querySelector("form");
const ORDER_TITLES = {
  acknowledge: (what) => `Acknowledge ${what}`,
  shelve: (what) => `Shelve the alarm of ${what}`,
  unshelve: (what) => `Take ${what} off the shelf`,
  comment: (what) => `Comment on ${what}`,
  accept: (what) => `Take the present behaviour of ${what} as its new normal`,
  value: (what) => `Enter ${what}`,
};

/** The token lasts as long as the tab, and no cookie or address ever holds it. */
const knownToken = () => sessionStorage.getItem("token");
const takesOrders = () => Boolean(latest?.status.service?.takes_orders);

function orderButton(label, order, what, target) {
  const button = element("button", "", label);
  Object.assign(button.dataset, { order, what, target, key: `${order} ${target}` });
  return button;
}

/** As `ctl` takes it. */
function commandOf({ command, target, sensor, duration, text, name, value, at }) {
  const comment = text ? [`--comment=${text}`] : [];
  const words = {
    acknowledge: [target ?? "--all", ...comment],
    shelve: [target, duration, ...comment],
    unshelve: [target],
    comment: [target, text],
    accept: [sensor],
    value: [name, value, at],
  };
  return ctl(command, ...words[command]);
}

/** Promises whether it was done, and the daemon's words. */
async function sendOrder(order, token) {
  if (!/^[!-~]+$/.test(token)) return [false, "That is not the token."];
  try {
    const reply = await fetch("page-order", {
      method: "POST",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify({ ...order, by: localStorage.getItem("by") }),
    });
    if (reply.status === 401) sessionStorage.removeItem("token");
    else if (reply.status !== 429) sessionStorage.setItem("token", token);
    if (reply.ok) refreshHistory();
    return [reply.ok, await reply.text()];
  } catch {
    return [false, "The daemon did not answer, so it may not have taken that."];
  }
}

let pending = null;

function pendingOrder() {
  const { duration, text } = orderForm.elements;
  return { ...pending.order, duration: duration.value, text: text.value.trim() };
}

function showDialog() {
  const order = pendingOrder();
  byId("order-duration").hidden = order.command !== "shelve";
  byId("order-text").hidden = !["acknowledge", "shelve", "comment"].includes(order.command);
  byId("order-by").hidden = byId("order-confirm").hidden = !takesOrders();
  byId("order-token").hidden = !takesOrders() || Boolean(knownToken());
  orderForm.elements.text.required = order.command === "comment";
  const isWhole = order.text || !orderForm.elements.text.required;
  const offer = isWhole
    ? ["This page is read-only. Run this on the daemon's machine: ", command(commandOf(order))]
    : ["This page is read-only. Write the comment to get a command to copy."];
  fill(byId("order-command"), takesOrders() ? [] : offer);
}

/** `done` is given the daemon's words. */
function askToConfirm(order, what, done = () => {}) {
  pending = { order, done };
  orderForm.reset();
  orderForm.elements.by.value = localStorage.getItem("by") ?? "";
  fill(byId("order-title"), [ORDER_TITLES[order.command](what)]);
  fill(byId("order-problem"), []);
  showDialog();
  orderDialog.showModal();
}

document.addEventListener("click", ({ target: clicked }) => {
  const { order, what = "every alarm", target } = clicked.closest("[data-order]")?.dataset ?? {};
  if (order) askToConfirm(order === "accept" ? { command: order, sensor: target } : { command: order, target }, what);
});
byId("order-cancel").addEventListener("click", () => orderDialog.close());
orderForm.addEventListener("input", showDialog);
orderForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!takesOrders()) return;
  const { by, token } = orderForm.elements;
  localStorage.setItem("by", by.value.trim());
  byId("order-confirm").disabled = true;
  const [isDone, words] = await sendOrder(pendingOrder(), knownToken() ?? token.value.trim());
  byId("order-confirm").disabled = false;
  token.value = "";
  fill(byId("order-problem"), isDone ? [] : [words]);
  showDialog();
  if (!isDone) return;
  orderDialog.close();
  pending.done(words);
});

const entryForm = byId("entry-form");

/** A field of the browser's own zone, which is the one that the page shows. */
const secondsIn = (field) => new Date(field.value) / 1000;

/** When the sample was taken, in the sensors' seconds. NaN until that is filled in. */
function sampledS() {
  const { at, at_s } = entryForm.elements;
  return at.required ? secondsIn(at) : at_s.valueAsNumber;
}

function enteredOrder() {
  const { readout, value, at } = entryForm.elements;
  const order = { command: "value", name: readout.value, value: value.value.trim() };
  if (Number.isNaN(sampledS())) return order;
  return { ...order, at: at.required ? new Date(at.value).toISOString() : (1e9 * sampledS()).toFixed() };
}

function showEntry() {
  const { status } = latest;
  const names = Object.keys(status.readouts);
  byId("entry").hidden = !names.length;
  if (!names.length) return;
  const { readout, at, at_s } = entryForm.elements;
  at_s.required = document.body.classList.contains("undated");
  at.required = !at_s.required;
  fillChoices(
    readout,
    names.map((name) => [name, sensorName(status, name)]),
  );
  const order = enteredOrder();
  const unit = status.readouts[order.name].unit || unitOf(status, order.name, 0);
  const isLabel = status.readouts[order.name].role === "label";
  fill(byId("entry-unit"), [isLabel ? "Class" : unit ? `Value, in ${unit}` : "Value"]);
  byId("entry-button").hidden = !takesOrders();
  const isWhole = order.value && order.at;
  const offer = isWhole
    ? ["To enter it, run: ", command(commandOf(order))]
    : ["Fill this in to get a command to copy."];
  fill(byId("entry-command"), takesOrders() ? [] : offer);
}

byId("entry-now").addEventListener("click", () => {
  const { at, at_s } = entryForm.elements;
  at.value = wallClock(Date.now() / 1000)
    .toISOString()
    .slice(0, 19);
  at_s.value = latestS(latest).toFixed(3);
  showEntry();
});
entryForm.addEventListener("input", showEntry);
entryForm.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!takesOrders()) return;
  const order = enteredOrder();
  const when = datedMoment(sampledS());
  const what = `${order.value} for ${sensorName(latest.status, order.name)}, as of ${when}`;
  const done = (words) => {
    entryForm.elements.value.value = "";
    const waits = words.includes("it waits") ? " That is later than any row, so it waits." : "";
    fill(byId("entry-outcome"), [`Saved: ${what}.${waits}`]);
  };
  fill(byId("entry-outcome"), []);
  askToConfirm(order, what, done);
});
