// Above the lanes: an overview of the whole trace, and the time axis of the part in sight.
import {find} from './dom.js';
import {duration} from './format.js';
import {paintBlindSpots, paintSelection} from './marks.js';
import {Scale} from './scale.js';
import {Shares} from './shares.js';
import {surface} from './surface.js';
import {colour} from './theme.js';

/** @typedef {import('./view.js').View} View */

const STEPS = [
  ...[1, 2, 3, 4, 5, 6, 7, 8].flatMap(power => [1, 2, 5].map(digit => digit * 10 ** power)),
  ...[1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400].map(
    seconds => seconds * 1e9,
  ),
];
const DAY_NS = 86400e9;

/**
 * @param {import('./clock.js').Clock} clock
 * @param {Scale} scale
 */
export function ticks(clock, {range, pixelNs}) {
  const decimalsOf = (/** @type {number} */ step) =>
    Math.max(0, 3 * Math.ceil((9 - Math.log10(step)) / 3));
  const step =
    STEPS.find(ns => ns / pixelNs >= 68 + 7 * decimalsOf(ns)) ??
    DAY_NS * Math.ceil((100 * pixelNs) / DAY_NS);
  const result = [];
  for (let time = clock.nextRound(range.start, Math.min(step, DAY_NS)); time <= range.end;) {
    // The wall clock may have been set back a little since the tick's time was worked out.
    const rounded = time + Math.floor(Math.min(step, 10 ** (9 - decimalsOf(step))) / 2);
    const timeOfDay = clock.timeOfDay(rounded, decimalsOf(step));
    result.push({time, text: timeOfDay === '00:00:00' ? clock.date(rounded) : timeOfDay});
    time = clock.nextRound(time + step - Math.min(step, DAY_NS) / 2, Math.min(step, DAY_NS));
  }
  return result;
}

/** @param {View} view */
export function startAxis(view) {
  const canvas = find('axis', HTMLCanvasElement);
  const redraw = surface(canvas, (pen, width, height) => {
    const scale = new Scale(view.visible, width);
    paintSelection({pen, view, scale}, height, view.selected);
    pen.fillStyle = colour('dim');
    pen.fillText(`${duration(view.visibleNs)} in view`, 10, height / 2);
    for (const {time, text} of ticks(view.trace.clock, scale)) {
      const x = Math.round(scale.x(time));
      pen.fillRect(x, 4, 1, height);
      if (x + 5 + pen.measureText(text).width < width) pen.fillText(text, x + 5, height / 2);
    }
    pen.fillStyle = colour('warning');
    for (const incident of view.trace.data.incidents) {
      const extent = scale.extent(incident);
      if (incident.type === 'shed') pen.fillRect(extent.x, height - 3, extent.width, 3);
      else if (incident.type === 'death' && extent.width)
        pen.fillText('✖', extent.x - 5, height - 5);
    }
  });
  view.follow(['visible', 'selected'], redraw);
  view.follow(['visible'], () => {
    const {clock} = view.trace;
    canvas.ariaLabel = `From ${clock.iso(view.visible.start)} to ${clock.iso(view.visible.end)}`;
  });
}

/** @param {View} view */
export function startOverview(view) {
  /** @type {Shares | null} */
  let shares = null;
  const redraw = surface(find('overview', HTMLCanvasElement), (pen, width, height) => {
    const scale = new Scale(view.whole, width);
    if (shares?.scale.width !== scale.width) {
      shares = new Shares(scale);
      for (const thread of view.threads) shares.addThread(view.trace, thread);
    }
    const peak = shares.peak();
    shares.paint(pen, height, height - 4, peak || 1);
    paintBlindSpots({pen, view, scale}, height, false);
    pen.fillStyle = colour('text');
    pen.fillText('Threads that are not idle', 10, height / 2 - 7);
    pen.fillStyle = colour('dim');
    pen.fillText(
      `whole trace, peak ${Number(peak.toPrecision(peak < 10 ? 2 : 3))}`,
      10,
      height / 2 + 8,
    );

    if (view.visibleNs === view.whole.end) return;
    const inSight = scale.extent(view.visible);
    pen.fillStyle = colour('veil');
    pen.fillRect(scale.left, 0, inSight.x - scale.left, height);
    pen.fillRect(inSight.x + inSight.width, 0, width, height);
    pen.strokeStyle = colour('text');
    pen.strokeRect(inSight.x - 0.5, 0.5, inSight.width + 1, height - 1);
  });
  view.follow(['visible'], redraw);
  view.follow(['threads'], () => {
    shares = null;
    redraw();
  });
}
