// What the mouse does on the timeline.
import {spanLines, summedLines, threadLines} from './describe.js';
import {byId} from './dom.js';
import {duration} from './format.js';
import {NAMES_WIDTH, Scale} from './scale.js';
import {hideTooltip, showTooltip} from './tooltip.js';
import {NO_SPAN} from './trace.js';
import {trackLines, trackRangeAt} from './tracks.js';

/** @typedef {import('./timeline.js').Timeline} Timeline */
/** @typedef {{move: (event: PointerEvent) => void, drop?: (event: PointerEvent) => void}} Drag */

const LEAST_DRAG_PIXELS = 4;
const PIXELS_A_DOUBLING = 200;
const PIXELS_A_LINE = 32;

/**
 * Tells drags from clicks and from mere moves.
 * @param {HTMLElement} target
 * @param {{drag: (down: PointerEvent) => Drag, click?: (event: PointerEvent) => void,
 *          hover?: (event: PointerEvent) => void}} handlers
 */
export function onGestures(target, handlers) {
  /** @type {PointerEvent | null} */
  let down = null;
  /** @type {Drag | null} */
  let drag = null;
  target.addEventListener('pointerdown', event => {
    if (event.button > 1) return;
    down = event;
    target.setPointerCapture(event.pointerId);
  });
  target.addEventListener('pointermove', event => {
    if (down && Math.hypot(event.x - down.x, event.y - down.y) >= LEAST_DRAG_PIXELS)
      drag ??= handlers.drag(down);
    (drag?.move ?? handlers.hover)?.(event);
  });
  target.addEventListener('pointerup', event => {
    if (down) (drag ? drag.drop : handlers.click)?.(event);
  });
  target.addEventListener('lostpointercapture', () => (down = drag = null));
  target.addEventListener('pointerleave', hideTooltip);
}

/**
 * @param {Scale} scale
 * @param {PointerEvent} down
 * @param {PointerEvent} now
 */
function rangeBetween(scale, down, now) {
  const [start, end] = [down.offsetX, now.offsetX]
    .sort((a, b) => a - b)
    .map(x => scale.time(Math.min(Math.max(x, scale.left), scale.right)));
  return {start, end};
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} down
 * @returns {Drag}
 */
function panning({view, scale, scroller}, down) {
  const top = scroller.scrollTop;
  hideTooltip();
  return {
    move(event) {
      view.show(scale.range.start - (event.x - down.x) * scale.pixelNs, view.visibleNs);
      scroller.scrollTop = top - (event.y - down.y);
    },
  };
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} down
 * @returns {Drag}
 */
function selecting(timeline, down) {
  const {view, scale} = timeline;
  return {
    move(event) {
      const range = rangeBetween(scale, down, event);
      timeline.drag(range);
      showTooltip(event, [duration(range.end - range.start)]);
    },
    drop(event) {
      hideTooltip();
      timeline.drag(null);
      view.select(rangeBetween(scale, down, event));
    },
  };
}

/**
 * @param {Timeline} timeline
 * @param {number} x
 */
function incidentLines({view, scale}, x) {
  return view.trace.data.incidents
    .filter(({start, end}) => start <= scale.time(x + 3) && end >= scale.time(x - 3))
    .slice(0, 3)
    .map(({text}) => text);
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} event
 */
function hoverLanes(timeline, event) {
  const {trace} = timeline.view;
  const {offsetX: x, offsetY: y} = event;
  const row = timeline.rowAt(y);
  const span = timeline.spanAt(x, y);
  timeline.hover(span);
  timeline.canvas.style.cursor = span !== NO_SPAN || x < NAMES_WIDTH ? 'pointer' : '';
  if (row?.kind === 'track') {
    const {track} = row;
    showTooltip(event, x < NAMES_WIDTH ? [track.title] : trackLines(trace, track, timeline.scale, x));
    return;
  }
  if (x < NAMES_WIDTH) {
    showTooltip(event, row?.kind === 'thread' ? threadLines(trace, row.thread) : []);
    return;
  }
  const summed =
    row?.kind === 'thread' ? summedLines(trace, row.thread, timeline.scale.time(x)) : [];
  showTooltip(event, [
    ...(span === NO_SPAN ? summed : spanLines(trace, span)),
    ...incidentLines(timeline, x),
  ]);
}

/**
 * @param {Timeline} timeline
 * @param {PointerEvent} event
 */
function clickLanes(timeline, {offsetX: x, offsetY: y}) {
  const {view} = timeline;
  const row = timeline.rowAt(y);
  if (row?.kind === 'group') view.toggle(row.key);
  else if (row?.kind === 'track' && x >= NAMES_WIDTH)
    view.select(trackRangeAt(view.trace, row.track, timeline.scale, x));
  else if (x >= NAMES_WIDTH) view.pick(timeline.spanAt(x, y));
  else if (row?.kind === 'thread')
    view.setFilter(view.threads.length > 1 ? String(view.trace.threads[row.thread].tid) : '');
}

/**
 * @param {Timeline} timeline
 * @param {WheelEvent} event
 * @param {boolean} zooms
 */
function turnWheel({view, scale}, event, zooms) {
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PIXELS_A_LINE;
  if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
    view.pan(((event.deltaX || event.deltaY) * unit) / scale.width);
  else if (zooms)
    view.zoom(
      2 ** ((-event.deltaY * unit) / PIXELS_A_DOUBLING),
      scale.time(Math.max(event.offsetX, scale.left)),
    );
  else return;
  event.preventDefault();
  hideTooltip();
}

/** @param {Timeline} timeline */
export function startPointer(timeline) {
  const {view, canvas} = timeline;
  const [axis, overview] = [byId('axis'), byId('overview')];
  onGestures(canvas, {
    drag: down => (down.shiftKey || down.button ? panning : selecting)(timeline, down),
    click: event => clickLanes(timeline, event),
    hover: event => hoverLanes(timeline, event),
  });
  canvas.addEventListener('pointerleave', () => timeline.hover(NO_SPAN));
  canvas.addEventListener('dblclick', () => view.picked !== NO_SPAN && view.visit(view.picked));
  canvas.addEventListener('wheel', event =>
    turnWheel(timeline, event, event.ctrlKey || event.metaKey),
  );

  onGestures(axis, {
    drag: down => panning(timeline, down),
    hover: event => showTooltip(event, incidentLines(timeline, event.offsetX)),
  });
  axis.addEventListener('wheel', event => turnWheel(timeline, event, true));

  const wholeScale = () => new Scale(view.whole, overview.clientWidth);
  onGestures(overview, {
    drag: down => ({move: event => view.frame(rangeBetween(wholeScale(), down, event), 0)}),
    click: event =>
      view.show(wholeScale().time(event.offsetX) - view.visibleNs / 2, view.visibleNs),
  });
}
