// Which lanes are shown, and in what order.
import {counted} from './format.js';
import {DisplayState} from './trace.js';

/** @typedef {import('./trace.js').Trace} Trace */
/** @typedef {import('./trace.js').Thread} Thread */
/**
 * @typedef {{kind: 'group', key: string, label: string, note: string, threads: number[],
 *            indent?: number} |
 *           {kind: 'cpu', cpu: import('./cpus.js').Cpu} | {kind: 'thread', thread: number} |
 *           {kind: 'turns', thread: number} |
 *           {kind: 'track', track: import('./tracks.js').Track, indent: number}} Row
 */

export const CPU_GROUP = 'cpus';
export const counterGroup = (/** @type {number} */ pid) => `counters ${pid}`;

/**
 * What threads can be sorted by, most first. The amount also stands beside each name.
 * @type {Record<string, (thread: Thread) => number>}
 */
export const MEASURES = {
  lost: ({displayNs}) => displayNs[DisplayState.RUNNABLE] + displayNs[DisplayState.STALLED] + displayNs[DisplayState.BLOCKED],
  running: ({displayNs}) => displayNs[DisplayState.RUNNING],
  runnable: ({displayNs}) => displayNs[DisplayState.RUNNABLE],
};

const byName = new Intl.Collator('en', {numeric: true}).compare;

/**
 * A thread must match one of the words, and none of those that start with a minus. A word is part
 * of its name or its process's, or a whole id.
 * @param {Trace} trace
 * @param {string} filter
 */
export function matchingThreads(trace, filter) {
  const typed = filter
    .toLowerCase()
    .split(/\s+/)
    .filter(word => word && word !== '-');
  const wanted = typed.filter(word => !word.startsWith('-'));
  const unwanted = typed.filter(word => word.startsWith('-')).map(word => word.slice(1));
  return trace.lanes.filter(thread => {
    const {name, process, pid, tid} = trace.threads[thread];
    const text = `${name} ${process}`.toLowerCase();
    const fits = (/** @type {string} */ word) =>
      text.includes(word) || [pid, tid].includes(Number(word));
    return (!wanted.length || wanted.some(fits)) && !unwanted.some(fits);
  });
}

/**
 * @param {string} order a key of MEASURES, `name` or `id`
 * @returns {(a: Thread, b: Thread) => number}
 */
function comparison(order) {
  const measure = MEASURES[order];
  if (measure) return (a, b) => measure(b) - measure(a) || a.tid - b.tid;
  return (a, b) => (order === 'name' ? byName(a.name, b.name) : 0) || a.tid - b.tid;
}

/**
 * A process stands where its first thread would.
 * @param {Trace} trace
 * @param {number[]} threads
 * @param {string} order
 */
function byProcess(trace, threads, order) {
  const compare = comparison(order);
  /** @type {Map<number, number[]>} */
  const processes = new Map();
  for (const thread of [...threads].sort((a, b) => compare(trace.threads[a], trace.threads[b]))) {
    const {pid} = trace.threads[thread];
    if (!processes.get(pid)?.push(thread)) processes.set(pid, [thread]);
  }
  return processes;
}

/** @param {import('./view.js').View} view */
export function rowsOf({trace, cpus, tracks, threads, order, collapsed}) {
  /** @type {Row[]} */
  const rows = [];
  /** @type {(indent: number, list?: import('./tracks.js').Track[]) => void} */
  const addTracks = (indent, list) => {
    for (const track of list ?? []) rows.push({kind: 'track', track, indent});
  };
  addTracks(10, tracks.byThread.get(0));
  if (cpus.length)
    rows.push({
      kind: 'group',
      key: CPU_GROUP,
      label: 'CPUs',
      note: `${cpus.length} used`,
      threads: [],
    });
  if (!collapsed.has(CPU_GROUP)) for (const cpu of cpus) rows.push({kind: 'cpu', cpu});
  for (const [pid, members] of byProcess(trace, threads, order)) {
    const label = `${trace.threads[members[0]].process} ${pid}`;
    rows.push({
      kind: 'group',
      key: String(pid),
      label,
      note: counted(members.length, 'thread'),
      threads: members,
    });
    if (collapsed.has(String(pid))) continue;
    for (const thread of members) {
      rows.push({kind: 'thread', thread});
      if (trace.turnsByThread.has(thread)) rows.push({kind: 'turns', thread});
      addTracks(34, tracks.byThread.get(thread));
    }
    const key = counterGroup(pid);
    const counters = tracks.byProcess.get(pid);
    if (counters)
      rows.push({kind: 'group', key, label: 'Counters', note: '', threads: [], indent: 22});
    if (!collapsed.has(key)) addTracks(34, counters);
  }
  return rows;
}
