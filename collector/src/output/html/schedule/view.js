// The schedule's view: what is in it, and how the pointer and the keys move it.

// The least time in view, in ticks.
const NARROWEST = 50;

class ScheduleView {
  constructor(element, outline, lanes) {
    Object.assign(this, { element, outline, lanes });
    [this.ruler, this.canvas] = element.querySelectorAll("canvas");
    this.scroller = element.querySelector(".lanes");
    this.keys = [...element.querySelectorAll("[data-phrase]")];
    const outsiders = this.keys.length - 1;
    this.stacking = [...new Set([RUNNING, outsiders, ...this.keys.keys()])];
    this.keys.forEach((key, state) => (key.hidden = !lanes.some((lane) => lane.state.includes(state))));
    element.querySelector(".gap").hidden = String(outline.stretches) === String(outline.extent);
    element.querySelector(".viewer").hidden = false;
    this.listen();
    this.goTo(outline.stalls.findIndex((stall) => stall));
    if (!this.stall) this.show(outline.stretches[0][0], outline.extent[1]);
    this.paint();
  }

  x = (time) => this.gutter + (this.plot * (time - this.from)) / (this.to - this.from);
  y = (row) => row * ROW - this.scroller.scrollTop;
  timeAt = (x) => this.from + ((x - this.gutter) * (this.to - this.from)) / this.plot;
  laneOf = (tid) => this.lanes.find((lane) => lane.thread?.tid === tid);
  isRunning = (state) => state === RUNNING || state === this.keys.length - 1;

  // Brings a stall into view, with its threads at the top.
  goTo(number) {
    this.stall = this.outline.stalls[number];
    const involved = this.stall?.tids.map(this.laneOf) ?? [];
    const others = this.lanes.filter((lane) => lane.thread && !involved.includes(lane));
    const groups = [["This stall", involved], ["CPUs", this.lanes.filter((lane) => !lane.thread)], ["Threads", others]];
    this.rows = groups.flatMap(([heading, lanes]) => (lanes.length ? [heading, ...lanes] : []));
    this.canvas.parentNode.style.height = `${this.rows.length * ROW}px`;
    this.scroller.scrollTop = 0;
    for (const row of document.querySelectorAll("[data-stall]")) row.ariaCurrent = +row.dataset.stall === number;
    if (!this.stall) return;
    const [from, to] = this.stall.when;
    this.show(from - (to - from) / 4, to + (to - from) / 4);
  }

  show(from, to) {
    const [start, end] = this.outline.extent;
    const length = Math.max(NARROWEST, Math.min(to - from, end - start));
    this.from = Math.max(start, Math.min(from, end - length));
    this.to = this.from + length;
    this.hovered = null;
    this.repaint();
  }

  zoom(factor, about = (this.from + this.to) / 2) {
    factor = Math.max(factor, NARROWEST / (this.to - this.from));
    if (factor === Infinity) this.show(...this.outline.extent);
    else this.show(about - factor * (about - this.from), about + factor * (this.to - about));
  }

  pan(pixels) {
    const by = (pixels * (this.to - this.from)) / this.plot;
    this.show(this.from + by, this.to + by);
  }

  repaint() {
    this.frame ??= requestAnimationFrame(() => this.paint());
  }

  paint() {
    cancelAnimationFrame(this.frame);
    this.frame = null;
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    this.gutter = Math.min(170, Math.round(this.canvas.clientWidth / 3));
    this.plot = this.canvas.clientWidth - this.gutter;
    this.theme = this.colours();
    new Painter(this, this.ruler).ruler();
    new Painter(this, this.canvas).rows();
    const length = this.to - this.from;
    this.element.querySelector("output").value = `${this.length(length)} from ${this.clock(this.from, length / 100)}`;
  }

  // A canvas cannot use the style's variables, so they are read back as the colours of elements.
  colours() {
    const theme = {};
    for (const name of ["page", "card", "rule", "ink", "dim", "accent", "bad"]) {
      this.canvas.style.color = `var(--${name})`;
      theme[name] = getComputedStyle(this.canvas).color;
    }
    theme.states = this.keys.map((key) => {
      const { backgroundColor, color } = getComputedStyle(key.firstChild);
      return { colour: backgroundColor, ink: color, name: key.textContent };
    });
    return theme;
  }

  // Round clock times, with room for their labels.
  ticks() {
    const least = (120 * (this.to - this.from)) / this.plot;
    const short = [1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9].flatMap((ns) => [ns, 2 * ns, 5 * ns]);
    const long = [10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600].map((seconds) => seconds * 1e9);
    const step = [...short, ...long].map((ns) => ns / this.outline.tickNs).find((step) => step >= least) ?? least;
    const ahead = (((this.outline.originSeconds % 86400) * 1e9) / this.outline.tickNs) % step;
    const times = [];
    const first = Math.ceil((this.from + ahead) / step) * step - ahead;
    for (let time = first; time < this.to; time += step) times.push(time);
    return { step, times };
  }

  // With the decimals that tell apart times which are `step` apart.
  clock(time, step) {
    const perSecond = 1e9 / this.outline.tickNs;
    const second = new Date(1000 * (this.outline.originSeconds + Math.floor(time / perSecond))).toISOString();
    const decimals = Math.min(7, Math.ceil(Math.log10(perSecond / step) - 1e-9));
    const fraction = String(Math.floor(time % perSecond) * this.outline.tickNs).padStart(9, "0");
    return second.slice(11, 19) + (decimals > 0 ? `.${fraction.slice(0, decimals)}` : "");
  }

  length(ticks) {
    const ns = ticks * this.outline.tickNs;
    const [unit, size] = [["s", 1e9], ["ms", 1e6]].find(([, size]) => ns >= size) ?? ["µs", 1e3];
    return `${(ns / size).toFixed(ns < 1e4 ? 1 : (ns < 10 * size) + (ns < 100 * size))} ${unit}`;
  }

  // Returns the tip for a point of the canvas, and notes the span that it is on.
  hover(x, y) {
    const lane = this.rows[Math.floor((y + this.scroller.scrollTop) / ROW)];
    const { parties, threads } = this.outline;
    const who = ({ name, tid, process, pid }) => parties[tid] ?? `${name} ${tid}, of ${process} ${pid}`;
    this.hovered = null;
    if (!(lane instanceof Lane)) return "";
    const title = lane.thread ? who(lane.thread) : `CPU ${lane.cpu}`;
    if (x < this.gutter) return title;
    const [from, to, sums] = [this.timeAt(x), this.timeAt(x + 1), new Float64Array(lane.states)];
    if (!this.outline.stretches.some(([start, end]) => start < to && from < end)) return "Not traced, or not kept";
    const count = lane.fold(from, to, sums);
    if (count === 0) return lane.thread ? title : `${title}\nidle`;
    if (count > 1) {
      const step = to - from;
      const share = (state) => `${this.keys[state].textContent} ${+((100 * sums[state]) / step).toPrecision(3)}%`;
      const heading = `${count.toLocaleString("en")} spans in ${this.length(step)}, at ${this.clock(from, step)}`;
      return [title, heading, ...this.stacking.filter((state) => sums[state] > 0).map(share)].join("\n");
    }
    const index = lane.seek(from);
    const [state, link] = [lane.state[index], lane.link[index]];
    this.hovered = { lane, index };
    const lines = [who(threads[lane.threadOf[index]])];
    lines.push(`${this.keys[state].dataset.phrase} for ${this.length(lane.to[index] - lane.from[index])}`);
    lines.push(`from ${this.clock(lane.from[index], 10)}`);
    if (this.isRunning(state)) return `${lines.join("\n")} on CPU ${link}`;
    const waker = link in parties ? { tid: link } : threads.findLast((thread) => thread.tid === link);
    return [...lines, ...(waker ? [`woken by ${who(waker)}`] : [])].join("\n");
  }

  listen() {
    const { canvas, ruler, scroller } = this;
    const on = (target, type, handle) => target.addEventListener(type, handle, { passive: false });
    for (const button of this.element.querySelectorAll("[data-zoom]")) {
      on(button, "click", () => this.zoom(+button.dataset.zoom));
    }
    for (const row of document.querySelectorAll("[data-stall]")) {
      on(row, "click", () => {
        this.goTo(+row.dataset.stall);
        this.element.scrollIntoView();
      });
    }
    let heldAt;
    for (const target of [canvas, ruler]) {
      on(target, "pointerdown", (event) => {
        target.setPointerCapture(event.pointerId);
        heldAt = event.offsetX;
      });
    }
    on(canvas, "pointermove", (event) => {
      const isDragged = canvas.hasPointerCapture(event.pointerId);
      if (isDragged) this.pan(heldAt - event.offsetX);
      heldAt = event.offsetX;
      canvas.dataset.tip = isDragged ? "" : this.hover(Math.floor(event.offsetX), event.offsetY);
      this.repaint();
    });
    on(canvas, "pointerleave", () => this.show(this.from, this.to));
    on(canvas, "dblclick", (event) => this.zoom(event.shiftKey ? 3 : 1 / 3, this.timeAt(event.offsetX)));
    on(canvas, "wheel", (event) => {
      if (event.ctrlKey || event.metaKey) {
        this.zoom(2 ** (Math.max(-50, Math.min(50, event.deltaY)) / 70), this.timeAt(event.offsetX));
      } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
        this.pan(event.deltaX);
      } else {
        return;
      }
      event.preventDefault();
    });
    const centre = (event) => {
      if (!ruler.hasPointerCapture(event.pointerId)) return;
      const [[start, end], half] = [this.outline.extent, (this.to - this.from) / 2];
      const time = start + ((end - start) * (event.offsetX - this.gutter)) / this.plot;
      this.show(time - half, time + half);
    };
    for (const type of ["pointerdown", "pointermove"]) on(ruler, type, centre);
    on(scroller, "keydown", (event) => {
      const [zoom, pan] = [{ "+": 0.5, "=": 0.5, "-": 2 }[event.key], { ArrowLeft: -100, ArrowRight: 100 }[event.key]];
      if (event.ctrlKey || event.metaKey || event.altKey || !(zoom || pan)) return;
      if (zoom) this.zoom(zoom);
      else this.pan(pan);
      event.preventDefault();
    });
    on(scroller, "scroll", () => this.repaint());
    on(matchMedia("(prefers-color-scheme: dark)"), "change", () => this.repaint());
    new MutationObserver(() => this.repaint()).observe(root, { attributeFilter: ["data-theme"] });
    new ResizeObserver(() => this.repaint()).observe(scroller);
  }
}

let scheduleView;
{
  const element = document.getElementById("schedule");
  const outline = JSON.parse(element.dataset.outline);
  unpackLanes(element.dataset.lanes, outline, element.querySelectorAll("[data-phrase]").length).then((lanes) => {
    scheduleView = new ScheduleView(element, outline, lanes);
  });
}
