// The page's building blocks. Names reach the page as text nodes only, so none can become markup.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function key(colour, label) {
  const node = element("span", "dot", label);
  node.style.setProperty("--tone", colour.startsWith("--") ? `var(${colour})` : colour);
  return node;
}

/** Leaves unchanged content alone, so that it can be selected, scrolled and read aloud in peace. */
function fill(node, children) {
  const fresh = element("div", "", ...children);
  const focused = node.contains(document.activeElement) && document.activeElement.dataset.key;
  if (fresh.childNodes.length !== node.childNodes.length) {
    node.replaceChildren(...fresh.childNodes);
  } else {
    [...fresh.childNodes].forEach(
      (child, i) => child.isEqualNode(node.childNodes[i]) || node.childNodes[i].replaceWith(child),
    );
  }
  if (focused) node.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** Each choice is a value and its label. The chosen one stays chosen. */
function fillChoices(select, choices) {
  const chosen = select.value;
  fill(
    select,
    choices.map(([value, label]) => new Option(label, value)),
  );
  if (select.value !== chosen && choices.some(([value]) => value === chosen)) select.value = chosen;
}

/** A click selects the command, and copies it where the browser allows that. */
function command(text) {
  const node = Object.assign(element("code", "command", text), { title: "Click to copy" });
  node.addEventListener("click", () => navigator.clipboard?.writeText(text).catch(() => {}));
  return node;
}

/** Children that keep their charts and their opened parts from one snapshot to the next. */
class Cards {
  constructor(host, make) {
    Object.assign(this, { host, make, cards: new Map() });
  }

  show(items, update) {
    const keys = items.map((item) => JSON.stringify(item));
    if (keys.join() !== [...this.cards.keys()].join()) {
      const made = (item) => {
        const node = element("div", "card");
        return { node, ...this.make(node, item) };
      };
      for (const [key, card] of this.cards) if (!keys.includes(key)) card.chart.close();
      this.cards = new Map(keys.map((key, i) => [key, this.cards.get(key) ?? made(items[i])]));
      this.host.replaceChildren(...[...this.cards.values()].map(({ node }) => node));
    }
    keys.forEach((key, i) => update(this.cards.get(key), items[i]));
  }
}

/** A table of items that have a `name`. A long one shows its first rows, a search box and a button for more. */
class LongList {
  constructor(host, length) {
    this.search = Object.assign(element("input", ""), {
      type: "search",
      placeholder: "Find by name",
      ariaLabel: "Find by name",
    });
    [this.head, this.body, this.more] = [element("tr", ""), element("tbody", ""), element("button", "link")];
    host.append(this.search, element("table", "", element("thead", "", this.head), this.body), this.more);
    this.first = this.length = length;
    this.search.addEventListener("input", () => this.redraw(this.first));
    this.more.addEventListener("click", () => this.redraw(4 * this.length));
  }

  /** `rowsOf(items)` gives each one's cells. A cell is its text, and then its small print. */
  show(titles, items, rowsOf) {
    Object.assign(this, { titles, items, rowsOf });
    this.redraw();
  }

  redraw(length = this.length) {
    this.length = length;
    const wanted = this.search.value.trim().toLowerCase();
    const found = this.items.filter(({ name }) => name.toLowerCase().includes(wanted));
    const cell = ([text, ...notes], column) => {
      const node = element("td", "", text, ...notes.filter(Boolean).map((note) => element("small", "", note)));
      node.dataset.title = this.titles[column];
      return node;
    };
    fill(
      this.head,
      this.titles.map((title) => element("th", "", title)),
    );
    fill(
      this.body,
      this.rowsOf(found.slice(0, length)).map((cells) => element("tr", "", ...cells.map(cell))),
    );
    fill(this.more, [`Show more (${count(found.length - length)} left)`]);
    this.search.hidden = this.items.length <= this.first;
    this.more.hidden = found.length <= length;
  }
}
