// Draws one row of the timeline: its name, and its lane.
import {spanCause, spanLength} from './describe.js';
import {duration} from './format.js';
import {IDLE_HEIGHT, lookOf, paintState} from './display_states.js';
import {MEASURES} from './rows.js';
import {BAR_HEIGHT, BAR_TOP, NAMES_WIDTH, ROW_HEIGHT} from './scale.js';
import {Shares} from './shares.js';
import {fitted} from './surface.js';
import {SANS, colour} from './theme.js';
import {DisplayState, search} from './trace.js';
import {paintTrack, trackNote} from './tracks.js';

/**
 * @typedef {{pen: import('./surface.js').Pen, view: import('./view.js').View,
 *            scale: import('./scale.js').Scale}} Scene
 */

const LEAST_BAR_PIXELS = 2;
const LEAST_LABELLED_PIXELS = 48;

/**
 * @param {Scene} scene
 * @param {number} y
 * @param {number} span
 * @param {() => string[]} label its first words, which are never cut short, and the others
 */
function paintSpan({pen, view, scale}, y, span, label) {
  const {spans} = view.trace;
  if (spans.length[span] < LEAST_BAR_PIXELS * scale.pixelNs) return;
  const display = spans.display[span];
  const box = {...scale.extent(view.rangeOf(span)), y: y + BAR_TOP, height: BAR_HEIGHT};
  pen.fillStyle = colour('paper');
  pen.fillRect(box.x, box.y, box.width, box.height);
  paintState(pen, display, {...box, width: box.width - (box.width > 4 ? 0.5 : 0)});
  if (box.width < LEAST_LABELLED_PIXELS) return;

  const [first, rest] = label();
  const room = box.width - 12 - pen.measureText(first).width;
  if (room < 0) return;
  const text = first + fitted(pen, rest, room);
  if (!text) return;
  const {key} = lookOf(display);
  if (display !== DisplayState.IDLE) {
    pen.fillStyle = colour(key);
    pen.fillRect(box.x + 3, box.y + 2, pen.measureText(text).width + 6, box.height - 4);
  }
  pen.fillStyle = colour(`${key}-text`);
  pen.fillText(text, box.x + 6, box.y + (box.height - (display === DisplayState.IDLE ? IDLE_HEIGHT : -1)) / 2);
}

/**
 * @param {Scene} scene
 * @param {number} y
 * @param {number} thread
 */
function paintSamples({pen, view: {trace}, scale}, y, thread) {
  const {samples, activity} = trace.data;
  pen.fillStyle = colour('text');
  let lastX = -1;
  for (let [sample, last] = trace.samplesIn(thread, scale.range); sample < last; sample++) {
    const x = Math.floor(scale.x(samples.time[sample]));
    if (x !== lastX) pen.fillRect((lastX = x), y + 2, 1, 3);
  }
  if (trace.data.exact.samples) return;
  for (let [cell, last] = trace.cellsIn(activity, thread, scale.range); cell < last; cell++) {
    if (activity.display[cell] !== DisplayState.SAMPLE) continue;
    const start = activity.slice[cell] * activity.width;
    const {x, width} = scale.extent({start, end: start + activity.width});
    pen.fillRect(x, y + 3, width, 1);
  }
}

/**
 * @param {Scene} scene
 * @param {number} y
 * @param {number} thread
 */
function paintThread(scene, y, thread) {
  const {
    pen,
    view: {trace},
    scale,
  } = scene;
  const shares = new Shares(scale);
  shares.addThread(trace, thread);
  shares.paint(pen, y + BAR_TOP + BAR_HEIGHT, BAR_HEIGHT, 1);
  for (let [span, last] = trace.spansIn(thread, scale.range); span < last; span++)
    paintSpan(scene, y, span, () => [spanLength(trace, span), ` ${spanCause(trace, span)}`]);
  paintSamples(scene, y, thread);
}

/**
 * However short, each stays in sight.
 * @param {Scene} scene
 * @param {number} y
 * @param {number} thread
 */
function paintTurns(scene, y, thread) {
  const {pen, view, scale} = scene;
  const {trace} = view;
  for (const span of trace.turnsIn(thread, scale.range)) {
    const box = {...scale.extent(view.rangeOf(span)), y: y + BAR_TOP, height: BAR_HEIGHT};
    const turn = trace.turnOf(span);
    paintState(pen, DisplayState.TURN, box);
    paintSpan(scene, y, span, () => [
      spanLength(trace, span),
      turn?.isSaturated ? ' saturated' : ` ${turn?.activity}`,
    ]);
  }
}

/**
 * @param {Scene} scene
 * @param {number} y
 * @param {import('./cpus.js').Cpu} cpu
 */
function paintCpu(scene, y, cpu) {
  const {
    pen,
    view: {trace},
    scale,
  } = scene;
  const {spans} = trace;
  const inSight = cpu.spans.slice(
    search(0, cpu.spans.length, index => trace.end(cpu.spans[index]) > scale.range.start),
    search(0, cpu.spans.length, index => spans.start[cpu.spans[index]] >= scale.range.end),
  );
  const shares = new Shares(scale);
  for (const span of inSight) shares.add(DisplayState.RUNNING, spans.start[span], trace.end(span), 1);
  for (const cell of cpu.cells) shares.addCell(trace, cell);
  shares.paint(pen, y + BAR_TOP + BAR_HEIGHT, BAR_HEIGHT, 1);
  for (const span of inSight)
    paintSpan(scene, y, span, () => ['', trace.threads[spans.thread[span]].name]);
}

/**
 * All of a process's threads in one lane, as high as their peak.
 * @param {Scene} scene
 * @param {number} y
 * @param {number[]} threads
 */
function paintGroup({pen, view, scale}, y, threads) {
  const shares = new Shares(scale);
  for (const thread of threads) shares.addThread(view.trace, thread);
  shares.paint(pen, y + ROW_HEIGHT - 2, ROW_HEIGHT - 4, Math.max(shares.peak(), 1));
}

/**
 * @param {Scene} scene
 * @param {number} y
 * @param {{indent: number, name: string, id?: string, note: string}} label
 */
function paintName({pen}, y, {indent, name, id = '', note}) {
  const middle = y + ROW_HEIGHT / 2 + 1;
  const font = pen.font;
  pen.font = `11px ${SANS}`;
  const noteX = NAMES_WIDTH - 10 - pen.measureText(note).width;
  pen.fillStyle = colour('dim');
  pen.fillText(note, noteX, middle);

  pen.font = font;
  const text = fitted(pen, name, noteX - indent - 6);
  const idX = indent + pen.measureText(text).width + 6;
  if (idX + pen.measureText(id).width + 6 < noteX) pen.fillText(id, idX, middle);
  pen.fillStyle = colour('text');
  pen.fillText(text, indent, middle);
}

/**
 * @param {Scene} scene
 * @param {number} y
 * @param {import('./rows.js').Row} row
 */
export function paintRow(scene, y, row) {
  const {pen, view, scale} = scene;
  pen.save();
  if (row.kind === 'group') {
    const isCollapsed = view.collapsed.has(row.key);
    pen.fillStyle = colour('panel');
    pen.fillRect(0, y, scale.right, ROW_HEIGHT);
    if (isCollapsed || row.threads.length > 1) paintGroup(scene, y, row.threads);
    pen.font = `600 11px ${SANS}`;
    paintName(scene, y, {
      indent: row.indent ?? 10,
      name: `${isCollapsed ? '▸' : '▾'} ${row.label}`,
      note: row.note,
    });
  } else if (row.kind === 'track') {
    const {track, indent} = row;
    paintTrack(scene, y, track);
    paintName(scene, y, {indent, name: track.title, note: trackNote(view.trace, track)});
  } else if (row.kind === 'turns') {
    paintTurns(scene, y, row.thread);
    paintName(scene, y, {indent: 34, name: 'Long turns', note: ''});
  } else if (row.kind === 'cpu') {
    paintCpu(scene, y, row.cpu);
    paintName(scene, y, {indent: 22, name: `CPU ${row.cpu.cpu}`, note: ''});
  } else {
    const thread = view.trace.threads[row.thread];
    const amount = MEASURES[view.order]?.(thread);
    if (row.thread === view.marked) {
      pen.fillStyle = colour('highlight');
      pen.fillRect(0, y, NAMES_WIDTH, ROW_HEIGHT);
    }
    paintThread(scene, y, row.thread);
    paintName(scene, y, {
      indent: 22,
      name: thread.name,
      id: String(thread.tid || 'sum'),
      note: amount ? duration(amount) : '',
    });
  }
  pen.restore();
}
