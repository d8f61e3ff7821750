// Counters, marks, spans and the like, as tracks.c describes them: their rows, and their words.
import {bytes, count, duration, percent} from './format.js';
import {BAR_HEIGHT, BAR_TOP, ROW_HEIGHT} from './scale.js';
import {fitted} from './surface.js';
import {colour} from './theme.js';
import {search} from './trace.js';

/** @typedef {import('./trace.js').Trace} Trace */
/** @typedef {import('./lanes.js').Scene} Scene */
/**
 * Its points are those from `first` up to `last`. `peak` is a counter's greatest amount.
 * @typedef {import('./trace.js').TrackHead & {first: number, last: number, peak: number}} Track
 */

const REACH_PIXELS = 3;
const MOST_LISTED = 3;
const MOST_FRAMES = 4;

/** @param {import('./trace.js').TrackHead} track */
const isCounter = ({shape}) => shape === 'level' || shape === 'rate';

/**
 * A level, or a total's growth in a second.
 * @param {Trace} trace
 * @param {import('./trace.js').TrackHead} track
 * @param {number} point
 */
function amountOf({data: {points}}, {shape}, point) {
  const value = points.value[point];
  return shape === 'rate' ? (value * 1e9) / Math.max(points.length[point], 1) : value;
}

/**
 * @param {Track} track
 * @param {number} amount
 */
function amountText({shape, unit}, amount) {
  if (unit === 'ns') return percent(amount, 1e9);
  const text = unit === 'bytes' ? bytes(amount) : count(Math.round(amount));
  return shape === 'rate' ? `${text}/s` : text;
}

/**
 * A counter keeps its amount until its next point.
 * @param {Trace} trace
 * @param {Track} track
 * @param {number} point
 */
function rangeOf({data: {points}}, track, point) {
  const start = points.start[point];
  const isHeld = isCounter(track) && point + 1 < track.last;
  return {start, end: isHeld ? points.start[point + 1] : start + points.length[point]};
}

/**
 * Spans nest, so their ends are in no order.
 * @param {Trace} trace
 * @param {Track} track
 * @param {import('./trace.js').Range} range
 */
function pointsIn(trace, track, {start, end}) {
  const found = [];
  const last = search(track.first, track.last, point => trace.data.points.start[point] > end);
  for (let point = track.first; point < last; point++)
    if (rangeOf(trace, track, point).end >= start) found.push(point);
  return found;
}

/**
 * Those of each thread, with the marks under thread 0, and the counters of each PID.
 * @param {Trace} trace
 */
export function tracksOf(trace) {
  const {points, tracks} = trace.data;
  /** @type {Record<'byThread' | 'byProcess', Map<number, Track[]>>} */
  const all = {byThread: new Map(), byProcess: new Map()};
  tracks.forEach((head, number) => {
    const first = search(0, points.track.length, point => points.track[point] >= number);
    const last = search(first, points.track.length, point => points.track[point] > number);
    if (head.isAllZero || first === last || (!head.thread && isCounter(head))) return;
    const track = {...head, first, last, peak: 0};
    for (let point = first; point < last; point++)
      track.peak = Math.max(track.peak, amountOf(trace, head, point));
    const owners = isCounter(head) ? all.byProcess : all.byThread;
    const owner = isCounter(head) ? trace.threads[head.thread].pid : head.thread;
    if (!owners.get(owner)?.push(track)) owners.set(owner, [track]);
  });
  return all;
}

/**
 * What stands beside its name: a counter's peak, or how many events there are.
 * @param {Trace} trace
 * @param {Track} track
 */
export function trackNote(trace, track) {
  if (isCounter(track)) return `≤ ${amountText(track, track.peak)}`;
  const counts = trace.data.points.count.subarray(track.first, track.last);
  return count(counts.reduce((sum, number) => sum + number, 0));
}

/**
 * @param {Scene} scene
 * @param {number} y
 * @param {Track} track
 */
function paintCounter({pen, view: {trace}, scale}, y, track) {
  pen.fillStyle = colour('track');
  for (const point of pointsIn(trace, track, scale.range)) {
    const {x, width} = scale.extent(rangeOf(trace, track, point));
    const share = amountOf(trace, track, point) / (track.peak || 1);
    const height = Math.max(Math.round(share * (ROW_HEIGHT - 4)), 1);
    pen.fillRect(x, y + ROW_HEIGHT - 2 - height, width, height);
  }
}

/**
 * A slice lies over the one that encloses it, and is lower.
 * @param {Scene} scene
 * @param {number} y
 * @param {Track} track
 */
function paintEvents({pen, view: {trace}, scale}, y, track) {
  const {texts, name, start} = trace.data.points;
  /** @type {number[]} */
  const enclosingEnds = [];
  let lastX = -1;
  for (const point of pointsIn(trace, track, scale.range)) {
    const range = rangeOf(trace, track, point);
    const {x, width} = scale.extent(range);
    if (x === lastX && width === 1) continue;
    lastX = x;
    while ((enclosingEnds.at(-1) ?? Infinity) <= range.start) enclosingEnds.pop();
    const inset = Math.min(enclosingEnds.length, 3) * 2;
    enclosingEnds.push(range.end);

    pen.fillStyle = colour('track-ink');
    pen.fillRect(x, y + BAR_TOP + inset, Math.max(width, 2), BAR_HEIGHT - inset);
    pen.fillStyle = colour('track');
    if (width > 2) pen.fillRect(x + 1, y + BAR_TOP + inset + 1, width - 2, BAR_HEIGHT - inset - 2);
    const nextX = point + 1 < track.last ? scale.x(start[point + 1]) : scale.right;
    const room = Math.min(track.shape === 'slices' ? width : Infinity, nextX - x) - 8;
    pen.fillStyle = colour('text');
    pen.fillText(fitted(pen, texts[name[point]], room), x + 5, y + BAR_TOP + BAR_HEIGHT / 2 + 1);
  }
}

/** @type {typeof paintEvents} */
export const paintTrack = (scene, y, track) =>
  (isCounter(track) ? paintCounter : paintEvents)(scene, y, track);

/**
 * A line through all the lanes for each mark.
 * @param {Scene} scene
 * @param {number} height
 */
export function paintMarkLines({pen, view: {trace, tracks}, scale}, height) {
  pen.fillStyle = colour('track-ink');
  for (const track of tracks.byThread.get(0) ?? [])
    for (const point of pointsIn(trace, track, scale.range))
      pen.fillRect(Math.round(scale.x(trace.data.points.start[point])), 0, 1, height);
}

/**
 * Those under the pointer, innermost first, or else those near it.
 * @param {Trace} trace
 * @param {Track} track
 * @param {import('./scale.js').Scale} scale
 * @param {number} x
 */
function pointsAt(trace, track, scale, x) {
  const within = (/** @type {number} */ reach) =>
    pointsIn(trace, track, {start: scale.time(x - reach), end: scale.time(x + reach)});
  const under = within(0);
  return (under.length ? under : within(REACH_PIXELS)).reverse().slice(0, MOST_LISTED);
}

/**
 * @param {Trace} trace
 * @param {Track} track
 * @param {number} point
 */
function pointLines(trace, track, point) {
  const {texts, name, fields, start, length, count: counts, stack} = trace.data.points;
  const slice = track.shape === 'slices' ? `, ${start[point] ? '' : '≥ '}${duration(length[point])}` : '';
  const frames = trace.stack(stack[point]).filter(frame => !frame.endsWith('_[k]'));
  return [
    isCounter(track)
      ? `${track.title}: ${amountText(track, amountOf(trace, track, point))}`
      : texts[name[point]] + slice,
    `At ${trace.clock.timeOfDay(start[point], 6)}`,
    texts[fields[point]],
    frames.length ? `In ${frames.slice(0, MOST_FRAMES).join(' < ')}` : '',
    counts[point] > 1 ? `The greatest of ${count(counts[point])} here` : '',
  ].filter(Boolean);
}

/** @type {(...place: Parameters<typeof pointsAt>) => string[]} */
export const trackLines = (trace, track, scale, x) =>
  pointsAt(trace, track, scale, x).flatMap(point => pointLines(trace, track, point));

/** @type {(...place: Parameters<typeof pointsAt>) => import('./trace.js').Range | null} */
export function trackRangeAt(trace, track, scale, x) {
  const [point] = pointsAt(trace, track, scale, x);
  return point === undefined ? null : rangeOf(trace, track, point);
}
