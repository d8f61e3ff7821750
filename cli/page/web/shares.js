// Draws what is too short to see: for each pixel, a stack of the shares that the states had of it.
import {IDLE_HEIGHT, DISPLAY_STATES, fillOf} from './display_states.js';
import {DisplayState} from './trace.js';

/** From the bottom up. */
const STACKED = [DisplayState.RUNNING, DisplayState.RUNNABLE, DisplayState.STALLED, DisplayState.BLOCKED, DisplayState.UNKNOWN];

export class Shares {
  /** @param {import('./scale.js').Scale} scale */
  constructor(scale) {
    this.scale = scale;
    /** By display state: how each pixel differs from the one before, so a long stretch costs no more. */
    this.steps = DISPLAY_STATES.map(() => new Float64Array(scale.width + 2));
  }

  /**
   * @param {number} display
   * @param {number} start
   * @param {number} end
   * @param {number} share of that time
   */
  add(display, start, end, share) {
    const {range, pixelNs, width} = this.scale;
    const left = Math.max((start - range.start) / pixelNs, 0);
    const right = Math.min((end - range.start) / pixelNs, width);
    if (left >= right || display === DisplayState.SAMPLE) return;
    const steps = this.steps[display];
    const first = Math.floor(left);
    const last = Math.floor(right);
    steps[first] += share * (first + 1 - left);
    steps[first + 1] += share * (left - first);
    steps[last] -= share * (last + 1 - right);
    steps[last + 1] -= share * (right - last);
  }

  /**
   * @param {import('./trace.js').Trace} trace
   * @param {number} cell of `activity`
   */
  addCell({data: {activity}, duration}, cell) {
    const start = activity.slice[cell] * activity.width;
    const end = Math.min(start + activity.width, duration);
    this.add(activity.display[cell], start, end, activity.amount[cell] / (end - start));
  }

  /**
   * @param {import('./trace.js').Trace} trace
   * @param {number} thread
   */
  addThread(trace, thread) {
    const {spans, data} = trace;
    const {range} = this.scale;
    for (let [span, last] = trace.spansIn(thread, range); span < last; span++)
      if (!spans.isDigested[span])
        this.add(spans.display[span], spans.start[span], trace.end(span), 1);
    for (let [cell, last] = trace.cellsIn(data.activity, thread, range); cell < last; cell++)
      this.addCell(trace, cell);
    for (let [cell, last] = trace.digestedIn(thread, range); cell < last; cell++) {
      const {start, end} = trace.digests[data.digested.slice[cell]];
      this.add(data.digested.display[cell], start, end, data.digested.amount[cell] / (end - start));
    }
  }

  /** @param {number} display */
  #levels(display) {
    let level = 0;
    return this.steps[display].map(step => (Math.abs((level += step)) < 1e-9 ? 0 : level));
  }

  /** The most threads that were anything but idle in one pixel. */
  peak() {
    const levels = STACKED.map(display => this.#levels(display));
    return Math.max(...levels[0].map((_, x) => levels.reduce((sum, level) => sum + level[x], 0)));
  }

  /**
   * @param {import('./surface.js').Pen} pen
   * @param {number} bottom
   * @param {number} height
   * @param {number} full the sum of shares that fills the height
   */
  paint(pen, bottom, height, full) {
    const floors = new Float64Array(this.scale.width + 2);
    const idle = this.#levels(DisplayState.IDLE).map(level => (level ? IDLE_HEIGHT : 0));
    this.#paintBand(pen, DisplayState.IDLE, bottom, floors, idle);
    for (const display of STACKED) {
      const heights = this.#levels(display).map((level, x) => {
        const least = level && display === DisplayState.RUNNING ? 1 : 0;
        return Math.min(Math.max(Math.round((level / full) * height), least), height - floors[x]);
      });
      this.#paintBand(pen, display, bottom, floors, heights);
      heights.forEach((added, x) => (floors[x] += added));
    }
  }

  /**
   * @param {import('./surface.js').Pen} pen
   * @param {number} display
   * @param {number} bottom
   * @param {Float64Array} floors
   * @param {Float64Array} heights
   */
  #paintBand(pen, display, bottom, floors, heights) {
    pen.fillStyle = fillOf(pen, DISPLAY_STATES[display].key);
    for (let from = 0, x = 1; x <= this.scale.width; x++) {
      if (x < this.scale.width && heights[x] === heights[from] && floors[x] === floors[from])
        continue;
      if (heights[from])
        pen.fillRect(
          this.scale.left + from,
          bottom - floors[from] - heights[from],
          x - from,
          heights[from],
        );
      from = x;
    }
  }
}
