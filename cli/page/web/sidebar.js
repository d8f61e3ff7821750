// Beside the lanes: the findings, the longest stalls, and the details of the picked span.
import {spanCause, spanLength} from './describe.js';
import {detailsOf} from './details.js';
import {button, byId, command, element} from './dom.js';
import {duration, words} from './format.js';
import {swatch} from './display_states.js';
import {onThemeChange} from './theme.js';
import {DisplayState, NO_SPAN} from './trace.js';

/** @typedef {import('./view.js').View} View */

const LISTED_STALLS = 100;
const MOST_OF_A_TURN = 0.75;
const LEAST_SATURATED_NS = 50e6;

/** @param {string} text */
const note = text => element('p', 'note', text);

/**
 * @param {View['trace']} trace
 * @param {number} span
 */
const isLostTime = ({spans: {display}}, span) =>
  display[span] >= DisplayState.RUNNABLE && display[span] <= DisplayState.BLOCKED;

/**
 * Whether a turn is little more than one wait, which the list has anyway.
 * @param {View} view
 * @param {number} turn
 */
function isOneWait(view, turn) {
  const {trace} = view;
  const {thread, length} = trace.spans;
  const {start, end} = view.rangeOf(turn);
  const span = trace.spanAt(thread[turn], (start + end) / 2);
  return isLostTime(trace, span) && length[span] > MOST_OF_A_TURN * length[turn];
}

/**
 * Among the filtered threads, and in the selected range. A saturated stretch is long by nature, so
 * it goes by the time that it lost.
 * @param {View} view
 */
function longestStalls(view) {
  const {trace, threads, selected, whole} = view;
  const weight = (/** @type {number} */ span) => {
    const turn = trace.turnOf(span);
    return turn?.isSaturated ? Math.max(turn.lostNs, LEAST_SATURATED_NS) : trace.spans.length[span];
  };
  /** @type {number[]} */
  let stalls = [];
  let least = 0;
  const trim = () =>
    (stalls = stalls.sort((a, b) => weight(b) - weight(a)).slice(0, LISTED_STALLS));
  const offer = (/** @type {number} */ span) => {
    if (weight(span) > least && stalls.push(span) > 4 * LISTED_STALLS)
      least = weight(trim()[LISTED_STALLS - 1]);
  };
  for (const thread of threads) {
    for (let [span, last] = trace.spansIn(thread, selected ?? whole); span < last; span++)
      if (isLostTime(trace, span)) offer(span);
    for (const turn of trace.turnsIn(thread, selected ?? whole))
      if (!isOneWait(view, turn)) offer(turn);
  }
  return trim();
}

/**
 * @param {View} view
 * @param {import('./trace.js').Finding} finding
 */
function jumpTo(view, finding) {
  if (finding.end > finding.start) view.frame(finding, 0.5);
  else view.show(finding.start - view.visibleNs / 2, view.visibleNs);
  view.reveal(finding.thread);
  const {trace} = view;
  const turn = trace
    .turnsIn(finding.thread, finding)
    .find(span => trace.spans.start[span] === finding.start && trace.end(span) === finding.end);
  const span = turn ?? trace.spanAt(finding.thread, finding.start);
  if (span !== NO_SPAN) view.pick(span);
}

/**
 * @param {View} view
 * @param {import('./trace.js').Finding} finding
 */
function findingItem(view, finding) {
  const {severity, kind, lostNs, message} = finding;
  const head = element(
    'span',
    'head',
    element('span', `badge ${severity}`, severity),
    element('strong', 'grow', words(kind)),
    lostNs ? duration(lostNs) : null,
  );
  const jump = button('item', () => jumpTo(view, finding), head, element('span', '', message));
  return element('li', 'finding', jump, finding.command ? command(finding.command) : null);
}

/**
 * @param {View} view
 * @param {number} span
 */
function stallItem(view, span) {
  const {trace} = view;
  const {display, thread, start} = trace.spans;
  const head = element(
    'span',
    'head',
    swatch(display[span]),
    element('span', 'grow', spanCause(trace, span)),
    element('strong', '', spanLength(trace, span)),
  );
  const where = element(
    'span',
    'dim',
    `${trace.threadLabel(thread[span])} at ${trace.clock.timeOfDay(start[span])}`,
  );
  return element(
    'li',
    '',
    button('item', () => view.visit(span), head, where),
  );
}

export class Sidebar {
  /** @type {number[]} */
  #stalls = [];
  #pages = [
    {label: 'Findings', build: () => this.#findingsPage()},
    {label: 'Stalls', build: () => this.#stallsPage()},
    {label: 'Details', build: () => this.#detailsPage()},
  ].map(page => ({...page, tab: button('tab', () => this.#open(page.label), page.label)}));
  #opened = '';
  /** Where dropping the picked span leads back to. */
  #list = '';

  /** @param {View} view */
  constructor(view) {
    this.view = view;
    const {findings} = view.trace.data;
    this.#list = findings.length ? 'Findings' : 'Stalls';
    this.#pages[0].tab.append(' ', element('span', 'dim', String(findings.length)));
    byId('pages').append(...this.#pages.map(({tab}) => tab));
    view.follow(['threads', 'selected'], () => {
      this.#stalls = longestStalls(view);
      if (this.#opened === 'Stalls') this.#open('Stalls');
    });
    view.follow(['picked'], () => this.#open(view.picked === NO_SPAN ? this.#list : 'Details'));
    onThemeChange(() => this.#open(this.#opened));
  }

  /** @param {number} step */
  stepStalls(step) {
    const span = this.#stalls[Math.max(this.#stalls.indexOf(this.view.picked) + step, 0)];
    if (span !== undefined) this.view.visit(span);
  }

  /** @param {string} opened */
  #open(opened) {
    this.#opened = opened;
    if (opened !== 'Details') this.#list = opened;
    for (const {label, tab, build} of this.#pages) {
      tab.ariaPressed = String(label === opened);
      if (label === opened) byId('side-page').replaceChildren(build());
    }
    byId('side-page').scrollTop = 0;
  }

  #findingsPage() {
    const items = this.view.trace.data.findings.map(finding => findingItem(this.view, finding));
    return items.length
      ? element('ol', 'list', ...items)
      : note('Nothing cost these threads enough time to be a finding.');
  }

  #stallsPage() {
    const items = this.#stalls.map(span => stallItem(this.view, span));
    const scope = this.view.selected ? 'the selected range' : 'the trace';
    if (!items.length) return note(`These threads have no stall in ${scope}.`);
    return element(
      'div',
      '',
      note(`The longest in ${scope}, idle waits aside.`),
      element('ol', 'list', ...items),
    );
  }

  #detailsPage() {
    const {view} = this;
    return view.picked === NO_SPAN
      ? note('Click a wait or a long turn for its stack, and why it took so long.')
      : detailsOf(view, view.picked);
  }
}
