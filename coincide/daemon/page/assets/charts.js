// Charts, drawn by uPlot.

const PALETTE = ["#3b82e6", "#e8912d", "#18a999", "#b565d9", "#e0607e", "#8aa62b", "#4fb3d9", "#b08158"];
const FONT = "11px Inter, system-ui, sans-serif";

const colourOf = (index) => PALETTE[index % PALETTE.length];
/** A canvas cannot use the theme's variables, so they are looked up each time it is drawn. */
const resolved = (colour) => getComputedStyle(document.body).getPropertyValue(colour).trim() || colour;
const translucent = (colour) => () => `${resolved(colour)}40`;
const darkness = matchMedia("(prefers-color-scheme: dark)");

/** Room for the longest of an axis's numbers, which may be in any unit. */
const roomFor = (plot, labels) => 14 + 7 * Math.max(3, ...(labels ?? []).map((label) => label?.length ?? 0));

function axis(more) {
  const grid = { stroke: () => resolved("--grid"), width: 1 };
  return { stroke: () => resolved("--soft"), font: FONT, gap: 4, ticks: { show: false }, grid, ...more };
}

function takeSelection(plot) {
  const { left, width } = plot.select;
  plot.setSelect({ width: 0, height: 0 }, false);
  return [left, left + width].map((at) => plot.posToVal(at, "x"));
}

/**
 * A uPlot that follows its element's size and the theme.
 *
 * `draw` takes the x values and lines of {label, colour, values, ...uPlot's options}. `paint(plot)` draws under them.
 */
class Chart {
  constructor(host, { x = {}, y = {}, xAxis = {}, yAxis = {}, formatX, formatTip = formatX, hover = true, onSelect }) {
    this.box = element("div", "plot");
    this.legend = element("div", "legend");
    this.tip = Object.assign(element("div", "tip"), { hidden: true });
    host.replaceChildren(this.box, this.legend, this.tip);
    this.formatTip = formatTip;
    const values = (plot, ticks, index, space, step) => ticks.map((tick) => formatX(tick, step));
    const numbers = (plot, ticks) => ticks.map((tick) => (tick === null ? "" : figure(tick, 12)));
    this.options = {
      legend: { show: false },
      padding: xAxis.show === false && yAxis.show === false ? [0, 0, 0, 0] : [8, 22, 0, 0],
      cursor: {
        show: hover,
        y: false,
        points: { show: false },
        drag: { x: Boolean(onSelect), y: false, dist: 8, setScale: false },
      },
      scales: { x: { time: false, ...x }, y },
      axes: [
        axis({ size: 22, space: 72, values, ...xAxis }),
        axis({ size: roomFor, space: 28, values: numbers, ...yAxis }),
      ],
      hooks: {
        drawAxes: [(plot) => this.underlay(plot)],
        setCursor: [(plot) => this.read(plot)],
        setSelect: [(plot) => onSelect(...takeSelection(plot))],
      },
    };
    this.observer = new ResizeObserver(() => this.plot?.setSize(this.size()));
    this.observer.observe(this.box);
    this.repaint = () => this.plot?.redraw(false);
    darkness.addEventListener("change", this.repaint);
  }

  close() {
    darkness.removeEventListener("change", this.repaint);
    this.observer.disconnect();
    this.plot?.destroy();
  }

  size() {
    return { width: this.box.clientWidth, height: this.box.clientHeight };
  }

  draw(xs, lines, { paint, bands, keys = lines } = {}) {
    const sameLines =
      this.lines?.length === lines.length && this.lines.every(({ colour }, i) => colour === lines[i].colour);
    Object.assign(this, { lines, paint });
    const data = [xs, ...lines.map((line) => line.values)];
    if (sameLines) {
      this.plot.setData(data);
    } else {
      const series = lines.map(({ label, colour, values, ...more }, index) => {
        return { stroke: () => resolved(this.lines[index].colour), width: 1.5, points: { show: false }, ...more };
      });
      this.plot?.destroy();
      this.plot = new uPlot(
        { ...this.options, ...this.size(), bands: bands ?? [], series: [{}, ...series] },
        data,
        this.box,
      );
    }
    fill(
      this.legend,
      keys.map(({ colour, label }) => key(colour, label)),
    );
  }

  underlay(plot) {
    plot.ctx.save();
    this.paint?.(plot);
    plot.ctx.restore();
  }

  read({ cursor: { idx }, data: [xs] }) {
    this.tip.hidden = idx === null || idx === undefined;
    if (this.tip.hidden) return;
    const readings = this.lines.map(
      ({ label, values }) => `${label}: ${Number.isFinite(values[idx]) ? figure(values[idx], 6) : "–"}`,
    );
    this.tip.textContent = [this.formatTip(xs[idx], xs[1] - xs[0] || 1), ...readings].join("\n");
  }
}

const TICKS_S = [
  ...[1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30],
  ...[1, 2, 5, 10, 30, 60, 120, 180, 360, 720].map((minutes) => 60 * minutes),
  ...[1, 2, 7, 14, 30, 90, 365, 3650].map((days) => 86400 * days),
];
const GAP_STEPS = 5;
const SHARE = { y: { range: [0, 1.02] }, yAxis: { splits: [0, 0.5, 1] } };
const WITHIN_FIVE = { range: (plot, low, high) => [Math.max(low, -5) - 0.1, Math.min(high, 5) + 0.1] };

const timesOf = ({ t_s }, originS) => t_s.map((time) => time + originS);

function usualStep(times) {
  const steps = Float64Array.from(times.slice(1), (time, i) => time - times[i]).sort();
  return steps[steps.length >> 1] ?? Infinity;
}

/** Ticks at round times of the zone that is shown. */
function timeTicks(plot, index, low, high, stepS) {
  const offsetAt = (timeS) => (low < UNIX_LIKE_S ? 0 : zoneOffsetS(timeS));
  const first = Math.ceil((low + offsetAt(low)) / stepS);
  const length = Math.floor((high + offsetAt(high)) / stepS) - first + 1;
  const walls = Array.from({ length: Math.max(0, length) }, (_, i) => (first + i) * stepS);
  return walls.map((wall) => wall - offsetAt(wall - offsetAt(low)));
}

const tipTime = (timeS, stepS) => (stepS < 1 ? moment(timeS, stepS) : datedMoment(timeS));

/**
 * No line crosses an outage. `alarm` flags the points to shade, and `marks` are {times, lines} at times of their own.
 * `widths` are the stretches that the points stand for, if those differ.
 */
class TimeChart extends Chart {
  constructor(host, { xAxis, ...more }) {
    super(host, {
      formatX: moment,
      formatTip: tipTime,
      xAxis: { incrs: TICKS_S, splits: timeTicks, ...xAxis },
      ...more,
    });
  }

  draw(times, lines, { alarm, widths, marks = { times: [], lines: [] }, ...more } = {}) {
    const step = usualStep(times);
    const stepAt = (i) => Math.max(step, widths?.[i] ?? 0, widths?.[i - 1] ?? 0);
    const followsGap = times.map((time, i) => time - times[i - 1] > GAP_STEPS * stepAt(i));
    const broken = (values, filler = () => null) =>
      times.flatMap((time, i) => [...(followsGap[i] ? [filler(time)] : []), values[i] ?? null]);
    const xs = broken(times, (time) => time - step);
    const tables = [
      [xs, ...lines.map(({ values }) => broken(values))],
      [marks.times, ...marks.lines.map(({ values }) => values)],
    ];
    const [joined, ...columns] = marks.lines.length ? uPlot.join(tables) : tables[0];
    const all = [...lines, ...marks.lines].map((line, i) => ({ ...line, values: columns[i] }));
    super.draw(joined, all, { paint: alarm && shading(xs, broken(alarm)), ...more });
  }
}

/** Clouds of {xs, ys, colour or colours, alpha, radius}, at one scale in both directions. */
class Scatter extends Chart {
  constructor(host) {
    const unit = { range: [-1, 1] };
    super(host, { x: unit, y: unit, xAxis: { show: false }, yAxis: { show: false }, hover: false });
  }

  show(clouds, keys) {
    const paint = ({ ctx, bbox }) => {
      // A few wild points must not shrink all the others.
      const [across, up] = ["xs", "ys"].map((side) => {
        const sorted = Float32Array.from(clouds.flatMap((cloud) => cloud[side])).sort();
        const wild = Math.floor(0.005 * sorted.length);
        const [low, high] = [sorted[wild], sorted.at(-1 - wild)];
        return { middle: (low + high) / 2, size: 1.12 * (high - low) || 1 };
      });
      const scale = Math.min(bbox.width / across.size, bbox.height / up.size);
      ctx.translate(bbox.width / 2 - scale * across.middle, bbox.height / 2 + scale * up.middle);
      for (const { xs, ys, colour, colours, alpha, radius } of clouds) {
        ctx.globalAlpha = alpha;
        if (colour) ctx.fillStyle = resolved(colour);
        xs.forEach((x, index) => {
          if (x === null) return;
          if (colours) ctx.fillStyle = colours[index];
          ctx.beginPath();
          ctx.arc(scale * x, -scale * ys[index], radius * uPlot.pxRatio, 0, 2 * Math.PI);
          ctx.fill();
        });
      }
    };
    this.draw([-1, 1], [{ colour: "--ink", values: [null, null] }], { paint, keys });
  }
}

/** A `paint` that shades each stretch in which `flags` are set. */
function shading(xs, flags) {
  return (plot) => {
    const { ctx, bbox } = plot;
    const at = (index) => plot.valToPos(xs[Math.max(0, index)], "x", true);
    ctx.fillStyle = resolved("--alarm");
    ctx.beginPath();
    flags.forEach((flag, i) => flag && ctx.rect(at(i - 1), bbox.top, Math.max(2, at(i) - at(i - 1)), bbox.height));
    ctx.fill();
  };
}

/** A `paint` that shades each [start, stop], which may reach beyond the chart. */
function shadingOf(stretches) {
  return (plot) => {
    const { ctx, bbox } = plot;
    const { min, max } = plot.scales.x;
    const at = (x) => plot.valToPos(Math.min(max, Math.max(min, x)), "x", true);
    ctx.fillStyle = resolved("--alarm");
    ctx.beginPath();
    for (const [start, stop] of stretches.filter(([start, stop]) => start <= max && stop >= min))
      ctx.rect(at(start), bbox.top, Math.max(3 * uPlot.pxRatio, at(stop) - at(start)), bbox.height);
    ctx.fill();
  };
}
