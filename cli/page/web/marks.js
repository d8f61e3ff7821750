// Draws what lies over the lanes: gaps, digests, the selection, the picked span and wakeups.
import {fillOf} from './display_states.js';
import {BAR_HEIGHT, BAR_TOP, ROW_HEIGHT} from './scale.js';
import {fitted} from './surface.js';
import {colour} from './theme.js';
import {DisplayState, NO_SPAN} from './trace.js';

/** @typedef {import('./lanes.js').Scene} Scene */
/** @typedef {(thread: number) => number | undefined} TopOf a thread's row, if it has one */

const MOST_ARROWS = 24;
const LEAST_WAIT_PIXELS = 6;

/**
 * The stretches without events, with neighbouring digests joined.
 * @param {import('./trace.js').Trace} trace
 */
export function blindSpots(trace) {
  /** @type {{start: number, end: number, key: string, text: string}[]} */
  const spots = [];
  for (const {start, end} of trace.digests) {
    const last = spots.at(-1);
    if (last?.end === start) last.end = end;
    else spots.push({start, end, key: 'digest', text: 'Digests only'});
  }
  for (const {start, end, type, text} of trace.data.incidents)
    if (type === 'gap') spots.push({start, end, key: 'gap', text});
  return spots;
}

/**
 * @param {Scene} scene
 * @param {number} height
 * @param {boolean} isLabelled
 */
export function paintBlindSpots({pen, view, scale}, height, isLabelled) {
  for (const spot of blindSpots(view.trace)) {
    const {x, width} = scale.extent(spot);
    if (!width) continue;
    pen.fillStyle = fillOf(pen, spot.key);
    pen.fillRect(x, 0, width, height);
    pen.fillStyle = colour(`${spot.key}-ink`);
    pen.fillRect(x, 0, 1, height);
    pen.fillRect(x + width - 1, 0, 1, height);
    const text = isLabelled ? fitted(pen, spot.text, width - 12) : '';
    if (!text) continue;
    pen.fillStyle = colour('text');
    pen.fillRect(x + 3, 4, pen.measureText(text).width + 6, 16);
    pen.fillStyle = colour('paper');
    pen.fillText(text, x + 6, 13);
  }
}

/**
 * @param {Scene} scene
 * @param {number} height
 * @param {import('./trace.js').Range | null} range
 */
export function paintSelection({pen, scale}, height, range) {
  const {x, width} = range ? scale.extent(range) : {x: 0, width: 0};
  if (!width) return;
  pen.fillStyle = colour('selection');
  pen.fillRect(x, 0, width, height);
  pen.fillStyle = colour('accent');
  pen.fillRect(x, 0, 1, height);
  pen.fillRect(x + width - 1, 0, 1, height);
}

/**
 * From the waker's lane to the end of the wait.
 * @param {Scene} scene
 * @param {TopOf} topOf
 * @param {number} span
 */
function paintArrow({pen, view: {trace}, scale}, topOf, span) {
  const [from, to] = [topOf(trace.spans.other[span]), topOf(trace.spans.thread[span])];
  const x = Math.round(scale.x(trace.end(span))) + 0.5;
  if (
    from === undefined ||
    to === undefined ||
    !trace.isWait(span) ||
    x < scale.left ||
    x > scale.right
  )
    return;
  const direction = Math.sign(to - from);
  const tail = from + BAR_TOP + BAR_HEIGHT / 2;
  const tip = to + BAR_TOP + BAR_HEIGHT / 2 - direction * 3;
  pen.beginPath();
  pen.moveTo(x, tail);
  pen.lineTo(x, tip - direction * 6);
  pen.stroke();
  pen.beginPath();
  pen.arc(x, tail, 1.5 + pen.lineWidth / 2, 0, 2 * Math.PI);
  pen.moveTo(x, tip);
  pen.lineTo(x - 2.5 - pen.lineWidth, tip - direction * 7);
  pen.lineTo(x + 2.5 + pen.lineWidth, tip - direction * 7);
  pen.fill();
}

/**
 * The wakeups between the given threads. If they are too many, those of stalls, or else none.
 * @param {Scene} scene
 * @param {TopOf} topOf
 * @param {number[]} threads
 */
export function paintWakeups(scene, topOf, threads) {
  const {
    pen,
    view: {trace},
    scale,
  } = scene;
  const {spans} = trace;
  const wakers = new Set(threads);
  const waits = [];
  for (const thread of threads) {
    for (let [span, last] = trace.spansIn(thread, scale.range); span < last; span++) {
      const isWide = spans.length[span] >= LEAST_WAIT_PIXELS * scale.pixelNs;
      if (isWide && trace.isWait(span) && wakers.has(spans.other[span])) waits.push(span);
    }
  }
  const stalls = waits.filter(span => spans.display[span] !== DisplayState.IDLE);
  pen.strokeStyle = pen.fillStyle = colour('arrow');
  pen.lineWidth = 1;
  for (const span of [waits, stalls].find(list => list.length <= MOST_ARROWS) ?? [])
    paintArrow(scene, topOf, span);
}

/**
 * @param {Scene} scene
 * @param {TopOf} topOf
 * @param {number} span
 * @param {number} lineWidth
 */
export function paintOutline(scene, topOf, span, lineWidth) {
  if (span === NO_SPAN) return;
  const {pen, view, scale} = scene;
  const top = topOf(view.trace.spans.thread[span]);
  const {x, width} = scale.extent(view.rangeOf(span));
  if (top === undefined || !width) return;
  pen.strokeStyle = pen.fillStyle = colour('text');
  pen.lineWidth = lineWidth;
  pen.strokeRect(
    x - lineWidth / 2,
    top + (view.trace.turnOf(span) ? ROW_HEIGHT : 0) + BAR_TOP - lineWidth / 2,
    width + lineWidth,
    BAR_HEIGHT + lineWidth,
  );
  paintArrow(scene, topOf, span);
}
