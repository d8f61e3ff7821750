// Spans, threads and summed time, in words.
import {counted, duration, percent, words} from './format.js';
import {DISPLAY_STATES} from './display_states.js';
import {DisplayState} from './trace.js';

/** @typedef {import('./trace.js').Trace} Trace */

/** @type {Record<string, string>} */
const WAKERS = {
  irq: 'an interrupt',
  softirq: 'a soft interrupt',
  unknown: 'something that was not recorded',
};

/**
 * @param {Trace} trace
 * @param {number} span
 */
function waitKind(trace, span) {
  const kind = trace.data.vocabulary.kinds[trace.spans.kind[span]];
  return kind === 'unknown' ? '' : words(kind);
}

/**
 * Like `Stalled (lock)`.
 * @param {Trace} trace
 * @param {number} span
 */
export function spanState(trace, span) {
  const {display, cpu, preempted} = trace.spans;
  const turn = trace.turnOf(span);
  if (turn) return turn.title;
  const {label} = DISPLAY_STATES[display[span]];
  if (display[span] === DisplayState.RUNNING) return `${label} on CPU ${cpu[span]}`;
  if (display[span] === DisplayState.RUNNABLE)
    return `${preempted[span] ? 'Preempted, waiting' : 'Waiting'} for CPU ${cpu[span]}`;
  return waitKind(trace, span) ? `${label} (${waitKind(trace, span)})` : label;
}

/**
 * @param {Trace} trace
 * @param {number} span
 */
export function spanLength(trace, span) {
  const {entrySeen, finished, display} = trace.spans;
  const isWhole = (entrySeen[span] && finished[span]) || display[span] === DisplayState.UNKNOWN;
  return (isWhole ? '' : '≥ ') + duration(trace.wholeLength(span));
}

/**
 * Like `lock in cache_get`.
 * @param {Trace} trace
 * @param {number} span
 */
export function spanCause(trace, span) {
  const turn = trace.turnOf(span);
  if (turn) return `${turn.title.toLowerCase()}, mostly ${turn.activity}`;
  if (!trace.isWait(span))
    return spanState(trace, span).replace(/^./, letter => letter.toLowerCase());
  const place = trace.data.names[trace.spans.place[span]];
  const kind =
    trace.spans.display[span] === DisplayState.IDLE
      ? 'idle'
      : waitKind(trace, span) || trace.data.vocabulary.states[trace.spans.state[span]];
  return place ? `${kind} in ${place}` : kind;
}

/**
 * What else is known of a turn, as headings and texts. Nothing, of any other span.
 * @param {Trace} trace
 * @param {number} span
 * @returns {[string, string][]}
 */
export function turnFacts(trace, span) {
  const turn = trace.turnOf(span);
  if (!turn) return [];
  /** @type {[string, string]} */
  const mostly = ['Mostly', turn.activity];
  return turn.usualNs ? [mostly, ['Usual turn', duration(turn.usualNs)]] : [mostly];
}

/**
 * Who ended a wait or held the CPU, as a heading and a name. Null if there is nothing to say.
 * @param {Trace} trace
 * @param {number} span
 * @returns {[string, string] | null}
 */
export function spanCounterpart(trace, span) {
  const {display, other, finished, context} = trace.spans;
  const isForeign = trace.threads[other[span]].tid && !trace.threads[other[span]].isRecorded;
  const name = other[span]
    ? trace.threadLabel(other[span]) + (isForeign ? ', not recorded' : '')
    : '';
  if (display[span] === DisplayState.RUNNABLE)
    return name ? [finished[span] ? 'Got the CPU from' : 'Preempted by', name] : null;
  if (!trace.isWait(span)) return null;
  if (!finished[span]) return ['Woken by', 'nothing that this window shows'];
  return [
    'Woken by',
    name || (WAKERS[trace.data.vocabulary.contexts[context[span]]] ?? WAKERS.unknown),
  ];
}

/**
 * @param {Trace} trace
 * @param {number} span
 */
export function spanLines(trace, span) {
  const {thread, start, place} = trace.spans;
  const where = trace.data.names[place[span]];
  return [
    `${spanState(trace, span)}, ${spanLength(trace, span)}`,
    `${trace.threadLabel(thread[span])} at ${trace.clock.timeOfDay(start[span], 6)}`,
    where && `In ${where}`,
    ...turnFacts(trace, span).map(fact => fact.join(' ')),
    spanCounterpart(trace, span)?.join(' ') ?? '',
  ].filter(Boolean);
}

/** @param {number[]} amounts by DisplayState */
function shareLines(amounts) {
  const total = DISPLAY_STATES.reduce((sum, _, display) => sum + amounts[display], 0);
  const lines = DISPLAY_STATES.flatMap(({label}, display) =>
    amounts[display] ? [`${label} ${duration(amounts[display])} (${percent(amounts[display], total)})`] : [],
  );
  return amounts[DisplayState.SAMPLE] ? [...lines, counted(amounts[DisplayState.SAMPLE], 'sample')] : lines;
}

/**
 * @param {Trace} trace
 * @param {number} thread
 */
export const threadLines = (trace, thread) => [
  trace.threadLabel(thread),
  ...shareLines(trace.threads[thread].displayNs),
];

/**
 * What is known of a moment that has no span.
 * @param {Trace} trace
 * @param {number} thread
 * @param {number} time
 */
export function summedLines(trace, thread, time) {
  const moment = {start: time, end: time + 0.5};
  const {activity, digested} = trace.data;
  const sources = [
    {
      cells: digested,
      rows: trace.digestedIn(thread, moment),
      title: 'Digests only: the events are gone',
    },
    {
      cells: activity,
      rows: trace.cellsIn(activity, thread, moment),
      title: `Short intervals, summed over ${duration(activity.width)}`,
    },
  ];
  const source = sources.find(({rows: [first, last]}) => first < last);
  if (!source) return [];
  const amounts = Object.values(DisplayState).map(() => 0);
  for (let [cell, last] = source.rows; cell < last; cell++)
    amounts[source.cells.display[cell]] += source.cells.amount[cell];
  return [source.title, ...shareLines(amounts)];
}
