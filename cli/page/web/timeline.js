// The scrolling list of lanes. Only the rows in sight are drawn.
import {byId, find} from './dom.js';
import {paintRow} from './lanes.js';
import {paintBlindSpots, paintOutline, paintSelection, paintWakeups} from './marks.js';
import {ticks} from './ruler.js';
import {NAMES_WIDTH, ROW_HEIGHT, Scale} from './scale.js';
import {surface} from './surface.js';
import {colour} from './theme.js';
import {DisplayState, NO_SPAN, search} from './trace.js';
import {paintMarkLines} from './tracks.js';

const REACH_PIXELS = 2;

export class Timeline {
  scroller = byId('scroller');
  canvas = find('lanes', HTMLCanvasElement);
  #hovered = NO_SPAN;
  /** @type {import('./trace.js').Range | null} */
  #dragged = null;
  #redrawLanes = surface(this.canvas, (pen, _, height) => this.#drawLanes(pen, height));
  /** On a canvas of their own, so that the pointer's moves do not redraw the lanes. */
  #redrawMarks = surface(find('marks', HTMLCanvasElement), (pen, _, height) =>
    this.#drawMarks(pen, height),
  );

  /** @param {import('./view.js').View} view */
  constructor(view) {
    this.view = view;
    const redraw = () => {
      this.#redrawLanes();
      this.#redrawMarks();
    };
    this.scroller.addEventListener('scroll', redraw);
    const alignRulers = () =>
      (byId('rulers').style.paddingRight =
        `${this.scroller.offsetWidth - this.scroller.clientWidth}px`);
    new ResizeObserver(alignRulers).observe(this.canvas);
    view.follow(['visible', 'picked', 'rows', 'revealed'], redraw);
    view.follow(['selected'], this.#redrawMarks);
    view.follow(
      ['rows'],
      () => (byId('spacer').style.height = `${view.rows.length * ROW_HEIGHT}px`),
    );
    view.follow(['revealed'], () => this.#scrollTo(view.marked));
  }

  get scale() {
    return new Scale(this.view.visible, this.canvas.clientWidth);
  }

  /** @param {number} span */
  hover(span) {
    if (span !== this.#hovered) this.#redrawMarks();
    this.#hovered = span;
  }

  /** @param {import('./trace.js').Range | null} range that is about to be selected */
  drag(range) {
    this.#dragged = range;
    this.#redrawMarks();
  }

  /**
   * @param {number} y
   * @returns {import('./rows.js').Row | undefined}
   */
  rowAt(y) {
    return this.view.rows[Math.floor((y + this.scroller.scrollTop) / ROW_HEIGHT)];
  }

  /**
   * Of the spans within reach, the one under the pointer, unless that is idle and another is not.
   * @param {number} x
   * @param {number} y
   */
  spanAt(x, y) {
    const {
      scale,
      view: {trace},
    } = this;
    const row = this.rowAt(y);
    const time = scale.time(x);
    if (x < scale.left || !row || row.kind === 'group' || row.kind === 'track') return NO_SPAN;
    if (row.kind === 'cpu') {
      const {spans} = row.cpu;
      const next = spans[search(0, spans.length, index => trace.end(spans[index]) > time)];
      return trace.spans.start[next] <= scale.time(x + REACH_PIXELS) ? next : NO_SPAN;
    }
    const reach = {start: scale.time(x - REACH_PIXELS), end: scale.time(x + REACH_PIXELS)};
    if (row.kind === 'turns') return trace.turnsIn(row.thread, reach).at(-1) ?? NO_SPAN;
    const isBusy = (/** @type {number} */ span) =>
      span !== NO_SPAN && trace.spans.display[span] !== DisplayState.IDLE;
    let best = trace.spanAt(row.thread, time);
    if (isBusy(best) && trace.spans.length[best] >= scale.pixelNs) return best;
    for (let [span, last] = trace.spansIn(row.thread, reach); span < last; span++)
      if (isBusy(span) && (!isBusy(best) || trace.spans.length[span] > trace.spans.length[best]))
        best = span;
    return best;
  }

  /** @type {import('./marks.js').TopOf} */
  #topOf = thread => {
    const row = this.view.rowOfThread.get(thread);
    return row === undefined ? undefined : row * ROW_HEIGHT - Math.round(this.scroller.scrollTop);
  };

  /** @param {number} thread */
  #scrollTo(thread) {
    const top = this.#topOf(thread) ?? 0;
    const height = this.scroller.clientHeight;
    if (top < 0 || top + ROW_HEIGHT > height) this.scroller.scrollTop += top - height / 3;
  }

  /**
   * @param {import('./surface.js').Pen} pen
   * @param {number} height
   */
  #drawLanes(pen, height) {
    const {view, scale} = this;
    const scene = {pen, view, scale};
    const scrolled = Math.round(this.scroller.scrollTop);
    const first = Math.floor(scrolled / ROW_HEIGHT);
    const rows = view.rows.slice(first, Math.ceil((scrolled + height) / ROW_HEIGHT));
    rows.forEach((row, index) => paintRow(scene, (first + index) * ROW_HEIGHT - scrolled, row));

    pen.fillStyle = colour('grid');
    for (const {time} of ticks(view.trace.clock, scale))
      pen.fillRect(Math.round(scale.x(time)), 0, 1, height);
    pen.fillStyle = colour('line');
    pen.fillRect(NAMES_WIDTH - 1, 0, 1, height);
    paintBlindSpots(scene, height, true);
    paintMarkLines(scene, height);
    paintWakeups(
      scene,
      this.#topOf,
      rows.flatMap(row => (row.kind === 'thread' ? [row.thread] : [])),
    );
  }

  /**
   * @param {import('./surface.js').Pen} pen
   * @param {number} height
   */
  #drawMarks(pen, height) {
    const scene = {pen, view: this.view, scale: this.scale};
    paintSelection(scene, height, this.#dragged ?? this.view.selected);
    paintOutline(scene, this.#topOf, this.#hovered, 1);
    paintOutline(scene, this.#topOf, this.view.picked, 2);
  }
}
