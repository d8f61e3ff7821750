// The trace, as metadata.c, lanes.c, tracks.c and chains.c describe it, with ways to find things.
import {Clock} from './clock.js';

/** @typedef {Float64Array} Numbers */
/** @typedef {{start: number, end: number}} Range */

/**
 * Thread 0 stands for none. `displayNs` is all zeros for one that only woke or preempted another.
 * @typedef {{pid: number, tid: number, name: string, pool: string, process: string,
 *            isRecorded: boolean, displayNs: number[]}} Thread
 */
/**
 * The intervals that were kept exactly, by thread and time. `before` is how much of the state lies
 * before `start`. `other` woke the thread, or held its CPU. After them comes one for each of `turns`.
 * @typedef {Record<'thread' | 'start' | 'length' | 'before' | 'display' | 'state' | 'kind' | 'cpu' |
 *   'stack' | 'place' | 'other' | 'wakerStack' | 'context' | 'weight' | 'entrySeen' | 'finished' |
 *   'preempted' | 'isDigested', Numbers>} Spans
 */
/**
 * Sums by thread and slice. A slice is `width` nanoseconds, or in `digested` that many digests.
 * @typedef {Record<'thread' | 'slice' | 'display' | 'detail' | 'amount', Numbers> &
 *           {width: number, isRough: boolean}} Cells
 */
/** @typedef {Range & {type: 'gap' | 'shed' | 'death', text: string}} Incident */
/**
 * @typedef {Range & {kind: string, severity: string, message: string, command: string,
 *                    lostNs: number, thread: number}} Finding
 */
/**
 * @typedef {{thread: number, display: number, ns: number, depth: number, isCause: boolean,
 *            text: string, stack: number}} Step
 */
/**
 * @typedef {Range & {thread: number, ns: number, summary: string, cause: string, waker: string,
 *                    steps: Step[], ending: string, notes: string[]}} Chain
 */
/**
 * A long turn or a saturated stretch. They are in order of time.
 * @typedef {{title: string, isSaturated: boolean, activity: string, usualNs: number, lostNs: number,
 *            chain?: Chain}} Turn
 */
/**
 * The marks have thread 0, and a counter has any thread of its process.
 * @typedef {{title: string, shape: 'level' | 'rate' | 'slices' | 'instants', unit: string,
 *            thread: number, isAllZero: boolean}} TrackHead
 */
/**
 * By track and time. `name` and `fields` index `texts`. Unless `sliceNs` is 0, each is the greatest
 * of `count` that began in a slice that long.
 * @typedef {Record<'track' | 'start' | 'length' | 'value' | 'count' | 'name' | 'fields' | 'stack',
 *   Numbers> & {texts: string[], sliceNs: number, unlisted: number}} Points
 */
/**
 * @typedef {object} Payload
 * @property {{session: string, host: string, kernel: string, source: string, filters: string,
 *   durationNs: number, events: number, lostEvents: number, gaps: number, stacks: number,
 *   wholeStacks: number, missingStacks: number,
 *   faults: string[]}} metadata
 * @property {import('./clock.js').Reading[]} clock
 * @property {{stallNs: number, otherNs: number, samples: boolean}} exact what is kept one by one
 * @property {{states: string[], kinds: string[], contexts: string[]}} vocabulary
 * @property {Thread[]} threads
 * @property {string[]} names
 * @property {Record<'parent' | 'name', Numbers>} nodes
 * @property {boolean} hasDroppedStacks
 * @property {Spans} spans
 * @property {Record<'thread' | 'time' | 'stack', Numbers>} samples
 * @property {Cells} activity of the rest; the detail of running time is its CPU
 * @property {Cells} profile of the rest; the detail is a stack
 * @property {Cells} digested
 * @property {Record<'start' | 'end', Numbers>} digests
 * @property {Incident[]} incidents
 * @property {Finding[]} findings
 * @property {Chain[]} chains of waits
 * @property {Turn[]} turns
 * @property {number} unlistedTurns
 * @property {TrackHead[]} tracks
 * @property {Points} points
 */

/** The same as DisplayState in cli/viewer/display_state.h. */
export const DisplayState = {
  RUNNING: 0,
  RUNNABLE: 1,
  STALLED: 2,
  BLOCKED: 3,
  IDLE: 4,
  UNKNOWN: 5,
  SAMPLE: 6,
  TURN: 7,
};

export const NO_SPAN = -1;

/**
 * The first index in [low, high) of which `isPast` holds, or `high`.
 * @param {number} low
 * @param {number} high
 * @param {(index: number) => boolean} isPast
 */
export function search(low, high, isPast) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/**
 * The rows of one thread, from the first that `hasBegun` up to the first that `isOver`.
 * @param {Numbers} threads
 * @param {number} thread
 * @param {(row: number) => boolean} hasBegun
 * @param {(row: number) => boolean} isOver
 */
function rowsOf(threads, thread, hasBegun, isOver) {
  /** @type {(low: number, test: typeof isOver) => number} */
  const first = (low, test) =>
    search(
      low,
      threads.length,
      row => threads[row] > thread || (threads[row] === thread && test(row)),
    );
  const low = first(0, hasBegun);
  return [low, first(low, isOver)];
}

export class Trace {
  /** @param {Payload} data */
  constructor(data) {
    this.data = data;
    this.spans = data.spans;
    this.threads = data.threads;
    this.duration = Math.max(data.metadata.durationNs, 1);
    this.clock = new Clock(data.clock);
    /** The threads that have a lane. */
    this.lanes = [...data.threads.keys()].filter(thread =>
      data.threads[thread].displayNs.some(ns => ns),
    );
    this.isSummarised = data.activity.amount.length > 0;

    this.firstTurn = data.spans.thread.length - data.turns.length;
    this.intervalThreads = data.spans.thread.subarray(0, this.firstTurn);
    /** @type {Map<number, number[]>} each thread's spans that are turns */
    this.turnsByThread = new Map();
    for (let span = this.firstTurn; span < data.spans.thread.length; span++) {
      const thread = data.spans.thread[span];
      if (!this.turnsByThread.get(thread)?.push(span)) this.turnsByThread.set(thread, [span]);
    }

    /** @type {Range[]} by slice of `digested` */
    this.digests = [];
    data.digests.start.forEach((start, index) => {
      const group = (this.digests[Math.floor(index / data.digested.width)] ??= {start, end: start});
      group.end = data.digests.end[index];
    });
  }

  /**
   * A chain also covers the wait for a CPU after its wakeup, and further attempts at its lock.
   * @param {number} span
   */
  chainOf(span) {
    const {thread, start} = this.spans;
    if (span >= this.firstTurn) return this.turnOf(span)?.chain;
    return this.data.chains.find(
      chain =>
        chain.thread === thread[span] && chain.start <= start[span] && start[span] < chain.end,
    );
  }

  /**
   * @param {number} span
   * @returns {Turn | undefined}
   */
  turnOf(span) {
    return this.data.turns[span - this.firstTurn];
  }

  /**
   * @param {number} thread
   * @param {Range} range
   */
  turnsIn(thread, {start, end}) {
    const turns = this.turnsByThread.get(thread) ?? [];
    return turns.filter(span => this.end(span) > start && this.spans.start[span] < end);
  }

  /** @param {number} span */
  end(span) {
    return this.spans.start[span] + this.spans.length[span];
  }

  /** @param {number} span */
  wholeLength(span) {
    return this.spans.before[span] + this.spans.length[span];
  }

  /** @param {number} span */
  isWait(span) {
    return this.spans.display[span] >= DisplayState.STALLED && this.spans.display[span] <= DisplayState.IDLE;
  }

  /**
   * @param {number} thread
   * @param {Range} range
   */
  spansIn(thread, {start, end}) {
    const {spans} = this;
    return rowsOf(
      this.intervalThreads,
      thread,
      row => this.end(row) > start,
      row => spans.start[row] >= end,
    );
  }

  /**
   * @param {number} thread
   * @param {number} time
   */
  spanAt(thread, time) {
    const [first, last] = this.spansIn(thread, {start: time, end: time + 0.5});
    return first < last ? first : NO_SPAN;
  }

  /**
   * Those at either end count, as they do for `dial9ctl report`.
   * @param {number} thread
   * @param {Range} range
   */
  samplesIn(thread, {start, end}) {
    const {samples} = this.data;
    return rowsOf(
      samples.thread,
      thread,
      row => samples.time[row] >= start,
      row => samples.time[row] > end,
    );
  }

  /**
   * @param {Cells} cells
   * @param {number} thread
   * @param {Range} range
   */
  cellsIn(cells, thread, {start, end}) {
    const {slice, width} = cells;
    return rowsOf(
      cells.thread,
      thread,
      row => (slice[row] + 1) * width > start,
      row => slice[row] * width >= end,
    );
  }

  /**
   * @param {number} thread
   * @param {Range} range
   */
  digestedIn(thread, {start, end}) {
    const cells = this.data.digested;
    const digest = (/** @type {number} */ row) => this.digests[cells.slice[row]];
    return rowsOf(
      cells.thread,
      thread,
      row => digest(row).end > start,
      row => digest(row).start >= end,
    );
  }

  /**
   * Leaf first.
   * @param {number} node
   */
  stack(node) {
    const {names, nodes} = this.data;
    const frames = [];
    for (; node; node = nodes.parent[node]) frames.push(names[nodes.name[node]]);
    return frames;
  }

  /** @param {number} thread */
  threadLabel(thread) {
    const {name, tid, isRecorded} = this.threads[thread];
    if (!tid && isRecorded) return `${name} (several)`;
    return tid ? `${name}[${tid}]` : 'the idle task';
  }
}
