// The same time, by CPU instead of by thread.
import {DisplayState} from './trace.js';

const NO_CPU = 65536;

/** @typedef {{cpu: number, spans: number[], cells: number[]}} Cpu rows of `spans` and `activity` */

/**
 * The CPUs on which a recorded thread ran. Their spans are in order of time.
 * @param {import('./trace.js').Trace} trace
 */
export function cpusOf({spans, data: {activity}}) {
  /** @type {Cpu[]} */
  const cpus = [];
  const lists = (/** @type {number} */ cpu) => (cpus[cpu] ??= {cpu, spans: [], cells: []});
  spans.display.forEach((display, span) => {
    if (display === DisplayState.RUNNING) lists(spans.cpu[span]).spans.push(span);
  });
  activity.display.forEach((display, cell) => {
    if (display === DisplayState.RUNNING && activity.detail[cell] !== NO_CPU)
      lists(activity.detail[cell]).cells.push(cell);
  });
  cpus.forEach(cpu => cpu.spans.sort((a, b) => spans.start[a] - spans.start[b]));
  return cpus.filter(Boolean);
}
