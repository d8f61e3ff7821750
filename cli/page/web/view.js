// What the user is looking at. The parts of the page change it here, and follow it from here.
import {cpusOf} from './cpus.js';
import {CPU_GROUP, counterGroup, matchingThreads, rowsOf} from './rows.js';
import {NO_SPAN} from './trace.js';
import {tracksOf} from './tracks.js';

/** @typedef {import('./trace.js').Range} Range */
/** @typedef {'visible' | 'selected' | 'picked' | 'threads' | 'rows' | 'revealed'} Topic */

const LEAST_VISIBLE_NS = 200;
const MOST_CPUS_UNFOLDED = 8;
const MOST_PROCESSES_WITH_COUNTERS_UNFOLDED = 2;

export class View {
  #changes = new EventTarget();

  /** @param {import('./trace.js').Trace} trace */
  constructor(trace) {
    this.trace = trace;
    this.cpus = cpusOf(trace);
    this.tracks = tracksOf(trace);
    this.whole = {start: 0, end: trace.duration};
    this.visible = this.whole;
    /** @type {Range | null} */
    this.selected = null;
    this.picked = NO_SPAN;
    /** The thread that was last picked or led to. */
    this.marked = 0;
    this.filter = '';
    this.threads = trace.lanes;
    this.order = 'lost';
    this.collapsed = new Set(this.cpus.length > MOST_CPUS_UNFOLDED ? [CPU_GROUP] : []);
    if (this.tracks.byProcess.size > MOST_PROCESSES_WITH_COUNTERS_UNFOLDED)
      for (const pid of this.tracks.byProcess.keys()) this.collapsed.add(counterGroup(pid));
    /** @type {import('./rows.js').Row[]} */
    this.rows = [];
    /** @type {Map<number, number>} */
    this.rowOfThread = new Map();
    this.#arrange();
  }

  /**
   * Calls the listener now, and after each change.
   * @param {Topic[]} topics
   * @param {() => void} listener
   */
  follow(topics, listener) {
    for (const topic of topics) this.#changes.addEventListener(topic, listener);
    listener();
  }

  /** @param {Topic} topic */
  #announce(topic) {
    this.#changes.dispatchEvent(new Event(topic));
  }

  #arrange() {
    this.rows = rowsOf(this);
    this.rowOfThread.clear();
    this.rows.forEach(
      (row, index) => row.kind === 'thread' && this.rowOfThread.set(row.thread, index),
    );
    this.#announce('rows');
  }

  get visibleNs() {
    return this.visible.end - this.visible.start;
  }

  /**
   * @param {number} start
   * @param {number} length
   */
  show(start, length) {
    length = Math.min(Math.max(length, LEAST_VISIBLE_NS), this.whole.end);
    start = Math.max(0, Math.min(start, this.whole.end - length));
    this.visible = {start, end: start + length};
    this.#announce('visible');
  }

  /**
   * @param {Range} range
   * @param {number} margin on each side, as a share of the range
   */
  frame({start, end}, margin) {
    this.show(start - (end - start) * margin, (end - start) * (1 + 2 * margin));
  }

  /**
   * @param {number} factor above 1 to zoom in
   * @param {number} anchor the time that stays in place
   */
  zoom(factor, anchor = this.visible.start + this.visibleNs / 2) {
    const length = Math.max(this.visibleNs / factor, LEAST_VISIBLE_NS);
    this.show(anchor - ((anchor - this.visible.start) * length) / this.visibleNs, length);
  }

  /** @param {number} share of what is visible */
  pan(share) {
    this.show(this.visible.start + share * this.visibleNs, this.visibleNs);
  }

  /** @param {Range | null} range */
  select(range) {
    const start = Math.max(0, Math.round(range?.start ?? 0));
    const end = Math.min(this.whole.end, Math.round(range?.end ?? 0));
    this.selected = start < end ? {start, end} : null;
    this.#announce('selected');
  }

  /** @param {number} span */
  pick(span) {
    this.picked = span;
    this.marked = this.trace.spans.thread[span] ?? 0;
    this.#announce('picked');
  }

  /** @param {number} span */
  rangeOf(span) {
    return {start: this.trace.spans.start[span], end: this.trace.end(span)};
  }

  /**
   * Picks it, and brings it into sight.
   * @param {number} span
   */
  visit(span) {
    this.frame(this.rangeOf(span), 0.5);
    this.reveal(this.trace.spans.thread[span]);
    this.pick(span);
  }

  /** @param {number} thread */
  reveal(thread) {
    if (!this.trace.lanes.includes(thread)) return;
    if (!this.threads.includes(thread)) this.setFilter('');
    if (this.collapsed.delete(String(this.trace.threads[thread].pid))) this.#arrange();
    this.marked = thread;
    this.#announce('revealed');
  }

  /** @param {string} filter */
  setFilter(filter) {
    this.filter = filter;
    this.threads = matchingThreads(this.trace, filter);
    this.#arrange();
    this.#announce('threads');
  }

  /** @param {string} order */
  setOrder(order) {
    this.order = order;
    this.#arrange();
  }

  /** @param {string} key of a group */
  toggle(key) {
    if (!this.collapsed.delete(key)) this.collapsed.add(key);
    this.#arrange();
  }

  toggleAll() {
    const keys = this.rows.flatMap(row => (row.kind === 'group' ? [row.key] : []));
    this.collapsed = new Set(keys.every(key => this.collapsed.has(key)) ? [] : keys);
    this.#arrange();
  }
}
