// The top of the page: what the trace is, what the page leaves out, and the controls of the lanes.
import {byId, element, figure, find} from './dom.js';
import {count, counted, duration, percent} from './format.js';
import {legend} from './display_states.js';

/** @typedef {import('./trace.js').Trace} Trace */

/** @param {Trace} trace */
function windowText({clock, duration: end}) {
  const lastDate = clock.date(end) === clock.date(0) ? '' : `${clock.date(end)} `;
  const first = `${clock.date(0)} ${clock.timeOfDay(0)}`;
  return `${first} – ${lastDate}${clock.timeOfDay(end)} ${clock.zone(end)}`;
}

/** @param {Trace} trace */
function summaryNotice({data: {exact, activity}}) {
  const from = (/** @type {number} */ ns) => (ns ? `of ${duration(ns)} or more` : 'of any length');
  const kept =
    exact.stallNs === exact.otherNs
      ? `Every wait and run ${from(exact.stallNs)} is exact`
      : `Stalls and waits for a CPU ${from(exact.stallNs)} are exact, ` +
        `as are runs and idle waits ${from(exact.otherNs)}`;
  return (
    `This trace is large, so it is summarised. ${kept}. ` +
    `The rest${exact.samples ? ' is' : ' and the samples are'} ` +
    `summed in slices of ${duration(activity.width)}. ` +
    `A shorter window shows more.`
  );
}

/** @param {Trace} trace */
function notices(trace) {
  const {metadata, digests, digested, profile, incidents, hasDroppedStacks, points} = trace.data;
  const digestedNs = digests.start.reduce(
    (sum, start, index) => sum + digests.end[index] - start,
    0,
  );
  const marked = incidents.filter(({type}) => type === 'gap').length;
  return [
    trace.isSummarised && summaryNotice(trace),
    points.sliceNs &&
      `Tracks such as spans and counters show only their greatest in each ${duration(points.sliceNs)}.`,
    points.unlisted && `${counted(points.unlisted, 'event')} of further tracks found no room.`,
    trace.data.unlistedTurns &&
      `${counted(trace.data.unlistedTurns, 'shorter long turn')} found no room.`,
    digestedNs &&
      `Only digests remain of ${duration(digestedNs)} (dotted): ` +
        `totals and the longest stalls, but no events.`,
    metadata.gaps > marked &&
      `Only the first ${count(marked)} gaps are hatched. The others show as unknown time.`,
    incidents.some(({type}) => type === 'shed') &&
      'Where the time axis is underlined, detail was shed to stay within the cost budget, ' +
        'and totals by stack are estimates.',
    (hasDroppedStacks || profile.isRough || digested.isRough) &&
      'Flame graphs have no room for every stack: the lighter ones count under [other].',
    ...incidents
      .filter(({type}) => type === 'death')
      .slice(0, 3)
      .map(({start, text}) => `${trace.clock.timeOfDay(start)}: ${text}.`),
    ...metadata.faults.slice(0, 3),
  ].flatMap(text => (text ? [element('li', '', text)] : []));
}

/**
 * @param {string} name
 * @param {Node | string} value
 * @param {boolean} isAlarming
 */
const fact = (name, value, isAlarming = false) =>
  element('div', isAlarming ? 'alarming' : '', element('dt', '', name), element('dd', '', value));

/** @param {Trace} trace */
export function showHeader(trace) {
  const {metadata} = trace.data;
  document.title = `${metadata.session} on ${metadata.host} · dial9`;
  byId('title').textContent = metadata.session;
  const losses = [
    metadata.lostEvents && `${counted(metadata.lostEvents, 'event')} lost`,
    metadata.gaps && counted(metadata.gaps, 'gap'),
    metadata.missingStacks && `${counted(metadata.missingStacks, 'stack')} missing`,
  ].filter(Boolean);
  byId('about').append(
    Object.assign(fact('Host', metadata.host), {title: `Linux ${metadata.kernel}`}),
    fact(`Window of ${duration(metadata.durationNs)}`, windowText(trace)),
    metadata.filters ? fact('Only', metadata.filters) : '',
    fact('Threads', count(trace.lanes.length)),
    fact('Events', figure(metadata.events, count(metadata.events))),
    metadata.stacks ? fact('Whole stacks', percent(metadata.wholeStacks, metadata.stacks)) : '',
    fact('Losses', losses.join(', ') || 'none', losses.length > 0),
  );
  byId('notices').append(...notices(trace));
  byId('legend').prepend(...legend());
}

/** @param {import('./view.js').View} view */
export function startToolbar(view) {
  const filter = find('filter', HTMLInputElement);
  const order = find('order', HTMLSelectElement);
  filter.addEventListener('input', () => view.setFilter(filter.value));
  order.addEventListener('change', () => {
    view.setOrder(order.value);
    order.blur();
  });
  view.follow(['threads'], () => {
    filter.value = view.filter;
    byId('matching').textContent =
      view.filter && `${count(view.threads.length)} of ${count(view.trace.lanes.length)}`;
    byId('no-lanes').hidden = view.threads.length > 0;
    byId('scroller').scrollTop = 0;
  });
}
