// Paints the schedule's two canvases: the ruler, and the rows that are scrolled into view.

const ROW = 22;
const PAD = 3;
const OVERVIEW = 16;
const FONT = "11px Inter, system-ui, sans-serif";

class Painter {
  constructor(view, canvas) {
    [this.view, this.width, this.height] = [view, canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width, this.height].map((side) => Math.round(side * devicePixelRatio));
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.pen, { font: FONT, textBaseline: "middle" });
  }

  box(colour, left, top, width, height) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(left, top, width, height);
  }

  // Cuts the text to `room`, and returns the width that it took.
  text(colour, text, left, middle, room) {
    const width = (text) => this.pen.measureText(text).width;
    for (const letters = [...text]; text && width(text) > room; letters.pop()) {
      text = letters.length > 2 ? `${letters.slice(0, -1).join("")}…` : "";
    }
    this.pen.fillStyle = colour;
    this.pen.fillText(text, left, middle);
    return width(text);
  }

  clip(left, width) {
    this.pen.beginPath();
    this.pen.rect(left, 0, width, this.height);
    this.pen.clip();
  }

  // The whole trace in small, and below it the clock times of the view.
  ruler() {
    const { outline, theme, gutter, plot, from, to } = this.view;
    const [start, end] = outline.extent;
    const mark = (colour, [from, to], top, height) => {
      const width = Math.max(2, (plot * (to - from)) / (end - start));
      this.box(colour, gutter + Math.min(plot - 2, (plot * (from - start)) / (end - start)), top, width, height);
    };
    this.text(theme.dim, "The whole trace", 0, OVERVIEW / 2, gutter);
    this.text(theme.dim, this.view.outline.zone, 0, this.height - 10, gutter);
    this.clip(gutter, plot);
    mark(theme.page, outline.extent, 0, OVERVIEW);
    for (const stretch of outline.stretches) mark(theme.rule, stretch, 0, OVERVIEW);
    this.pen.globalAlpha = 0.35;
    mark(theme.accent, [from, to], 0, OVERVIEW);
    this.pen.globalAlpha = 1;
    for (const stall of outline.stalls) if (stall) mark(theme.bad, stall.when, 6, OVERVIEW - 12);
    const { step, times } = this.view.ticks();
    for (const time of times) {
      const x = Math.round(this.view.x(time));
      const label = this.view.clock(time, step);
      this.box(theme.rule, x, this.height - 16, 1, 16);
      const fits = x + 4 + this.pen.measureText(label).width < gutter + plot;
      if (fits) this.text(theme.dim, label, x + 4, this.height - 10);
    }
  }

  rows() {
    const { theme, gutter, plot, rows, stall } = this.view;
    const shown = rows.map((row, index) => [row, this.view.y(index)]).filter(([, y]) => y > -ROW && y < this.height);
    for (const [row, top] of shown) this.label(row, top + ROW / 2);
    this.clip(gutter, plot);
    for (const time of this.view.ticks().times) this.box(theme.rule, Math.round(this.view.x(time)), 0, 1, this.height);
    for (const [row, top] of shown) if (row instanceof Lane) this.lane(row, top + PAD);
    this.gaps();
    if (stall) this.outline(this.view.laneOf(stall.tids[0]), stall.when, theme.bad);
    for (const lane of stall?.tids.map((tid) => this.view.laneOf(tid)) ?? []) this.wakeupAfter(lane, stall.when);
    if (this.view.hovered) {
      const { lane, index } = this.view.hovered;
      this.outline(lane, [lane.from[index], lane.to[index]], theme.ink);
      this.wakeup(lane, index);
    }
  }

  label(row, middle) {
    const { theme, gutter } = this.view;
    if (!(row instanceof Lane)) return this.text(theme.dim, row.toUpperCase(), 0, middle + 2, gutter - 8);
    const width = this.text(theme.ink, row.thread?.name ?? `CPU ${row.cpu}`, 8, middle, gutter - 16);
    if (row.thread) this.text(theme.dim, String(row.thread.tid), width + 14, middle, gutter - width - 20);
  }

  // A pixel that has several states is divided among them from the bottom up, by their time.
  lane(lane, top) {
    const { from, to, gutter, plot, theme, outline } = this.view;
    const [step, height, sums] = [(to - from) / plot, ROW - 2 * PAD, new Float64Array(lane.states)];
    for (let x = 0; x < plot; ) {
      const time = from + x * step;
      const isWide = (index) => lane.from[index] < time + step && lane.to[index] - lane.from[index] > 2 * step;
      const index = lane.seek(time);
      if (index === lane.count) break;
      const [start, end] = [lane.from[index], lane.to[index]].map((time) => Math.floor((time - from) / step));
      if (start > x) {
        x = start;
      } else if (lane.from[index] <= time && end > x) {
        const [state, width] = [theme.states[lane.state[index]], Math.min(end, plot) - x];
        this.box(state.colour, gutter + x, top, width, height);
        const text = lane.thread ? state.name : outline.threads[lane.threadOf[index]].name;
        if (width > 30) this.text(state.ink, text, gutter + x + 4, top + height / 2 + 0.5, width - 8);
        x = end;
      } else if (lane.fold(time, time + step, sums) <= 2 && (isWide(index) || isWide(lane.seek(time + step)))) {
        // At the edge of a wide span, the larger part takes the pixel.
        const [most, all] = [Math.max(...sums), sums.reduce((a, b) => a + b)];
        if (most >= step - all) this.box(theme.states[sums.indexOf(most)].colour, gutter + x, top, 1, height);
        x++;
      } else {
        let bottom = top + height;
        for (const state of this.view.stacking) {
          const part = (height * sums[state]) / step;
          if (part > 0) this.box(theme.states[state].colour, gutter + x, (bottom -= part), 1, part);
        }
        x++;
      }
    }
  }

  gaps() {
    const { outline, theme, gutter, plot } = this.view;
    const edges = [-Infinity, ...outline.stretches.flat(), Infinity];
    const covered = new Path2D();
    for (let index = 0; index < edges.length; index += 2) {
      const left = Math.max(gutter, this.view.x(edges[index]));
      const right = Math.min(gutter + plot, this.view.x(edges[index + 1]));
      if (right > left) covered.rect(left, 0, right - left, this.height);
    }
    this.pen.save();
    this.pen.clip(covered);
    this.box(theme.card, gutter, 0, plot, this.height);
    this.pen.beginPath();
    for (let x = gutter; x < gutter + plot + this.height; x += 8) {
      this.pen.moveTo(x, 0);
      this.pen.lineTo(x - this.height, this.height);
    }
    this.pen.strokeStyle = theme.rule;
    this.pen.stroke();
    this.pen.restore();
  }

  outline(lane, when, colour) {
    if (!lane) return;
    const [left, right] = when.map((time) => Math.max(0, Math.min(this.width + 4, this.view.x(time))));
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: 1.5 });
    this.pen.strokeRect(left, this.view.y(this.view.rows.indexOf(lane)) + PAD - 1, right - left, ROW - 2 * PAD + 2);
  }

  // The end of the span that is under way in the middle of a stall.
  wakeupAfter(lane, [from, to]) {
    this.wakeup(lane, lane.seek((from + to) / 2));
  }

  // An arrow from the waker's lane to the end of a sleep.
  wakeup(lane, index) {
    const waker = lane.thread && !this.view.isRunning(lane.state[index]) && this.view.laneOf(lane.link[index]);
    if (!waker || waker === lane) return;
    const [start, end] = [waker, lane].map((lane) => this.view.y(this.view.rows.indexOf(lane)) + ROW / 2);
    const [x, sign, pen] = [this.view.x(lane.to[index]), Math.sign(end - start), this.pen];
    this.box(this.view.theme.ink, x - 0.6, start, 1.2, end - start - 5 * sign);
    pen.beginPath();
    pen.arc(x, start, 2.5, 0, 2 * Math.PI);
    pen.moveTo(x, end);
    for (const side of [-4, 4]) pen.lineTo(x + side, end - 7 * sign);
    pen.fill();
  }
}
