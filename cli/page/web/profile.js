// Adds up a range by pool of threads and by stack.
import {Frame} from './flame_tree.js';
import {DISPLAY_STATES} from './display_states.js';
import {DisplayState} from './trace.js';

/** @typedef {import('./trace.js').Trace} Trace */
/** @typedef {import('./trace.js').Range} Range */
/** @typedef {Map<number, number>[]} Sums by DisplayState, and then by stack */

/** Beyond this, the slices would tell more of other times than of the range. */
const MOST_WIDENING = 2;

/**
 * Sums cannot be split, so a range grows to whole digests and slices, or does without the slices.
 * @param {Trace} trace
 * @param {Range} range
 */
function widened(trace, {start, end}) {
  for (const digest of trace.digests) {
    if (digest.start < end && digest.end > start)
      [start, end] = [Math.min(start, digest.start), Math.max(end, digest.end)];
  }
  if (!trace.isSummarised) return {start, end, isPartial: false};
  const {width} = trace.data.profile;
  const first = Math.floor(start / width) * width;
  const last = Math.min(Math.ceil(end / width) * width, trace.duration);
  const isPartial = last - first > MOST_WIDENING * (end - start);
  return isPartial ? {start, end, isPartial} : {start: first, end: last, isPartial};
}

/** @type {(sums: Sums, display: number, stack: number, amount: number) => void} */
const add = (sums, display, stack, amount) =>
  void sums[display].set(stack, (sums[display].get(stack) ?? 0) + amount);

/** @type {(sums: Sums, cells: import('./trace.js').Cells, rows: number[]) => void} */
function addCells(sums, {display, detail, amount}, [first, last]) {
  for (let cell = first; cell < last; cell++) add(sums, display[cell], detail[cell], amount[cell]);
}

/** @param {Map<number, number>} amounts */
const total = amounts => [...amounts.values()].reduce((sum, amount) => sum + amount, 0);

/**
 * By pool: the name that its threads have, or the pool's own if theirs differ.
 * @param {import('./trace.js').Thread[]} threads
 */
function poolNames(threads) {
  /** @type {Map<string, string>} */
  const names = new Map();
  for (const {pool, name} of threads)
    names.set(pool, (names.get(pool) ?? name) === name ? name : pool);
  return names;
}

export class Profile {
  /** @type {Map<string, Sums>} */
  #byName = new Map();

  /**
   * @param {Trace} trace
   * @param {number[]} threads
   * @param {Range} asked
   */
  constructor(trace, threads, asked) {
    const {spans, data} = trace;
    const range = widened(trace, asked);
    this.trace = trace;
    this.range = range;
    const names = poolNames(threads.map(thread => trace.threads[thread]));
    for (const thread of threads) {
      const name = names.get(trace.threads[thread].pool) || '[unnamed]';
      const sums = this.#byName.get(name) ?? Object.values(DisplayState).map(() => new Map());
      this.#byName.set(name, sums);
      for (let [span, last] = trace.spansIn(thread, range); span < last; span++) {
        const ns = Math.min(trace.end(span), range.end) - Math.max(spans.start[span], range.start);
        add(sums, spans.display[span], spans.stack[span], ns * spans.weight[span]);
      }
      for (let [sample, last] = trace.samplesIn(thread, range); sample < last; sample++)
        add(sums, DisplayState.SAMPLE, data.samples.stack[sample], 1);
      if (!range.isPartial)
        addCells(sums, data.profile, trace.cellsIn(data.profile, thread, range));
      addCells(sums, data.digested, trace.digestedIn(thread, asked));
    }
  }

  /** @param {number[]} displays */
  total(displays) {
    return [...this.#byName.values()].reduce(
      (sum, sums) => displays.reduce((more, display) => more + total(sums[display]), sum),
      0,
    );
  }

  /**
   * Switches tell how long threads ran, and samples where.
   * @param {Sums} sums
   */
  #runningByStack(sums) {
    const samples = total(sums[DisplayState.SAMPLE]);
    const sampleNs = total(sums[DisplayState.RUNNING]) / samples;
    return samples
      ? [...sums[DisplayState.SAMPLE]].map(([stack, count]) => [stack, count * sampleNs])
      : sums[DisplayState.RUNNING];
  }

  /** @param {number[]} displays */
  tree(displays) {
    const root = new Frame('all');
    for (const [name, sums] of this.#byName) {
      for (const display of displays) {
        for (const [stack, amount] of display === DisplayState.RUNNING
          ? this.#runningByStack(sums)
          : sums[display]) {
          const frames = stack ? this.trace.stack(stack).reverse() : [`[${DISPLAY_STATES[display].key}]`];
          if (amount) root.add([name, ...frames], amount);
        }
      }
    }
    return root;
  }
}
