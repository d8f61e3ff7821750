// All that is known of the picked span: its chain, its stack and its waker.
import {spanCounterpart, spanLength, spanState, turnFacts} from './describe.js';
import {button, command, element, facts, figure} from './dom.js';
import {counted, duration, percent} from './format.js';
import {swatch} from './display_states.js';
import {DisplayState, NO_SPAN} from './trace.js';

/** @typedef {import('./view.js').View} View */

const MOST_INDENTS = 3;
const LEAST_SHARE = 0.05;

/** @param {string[]} frames */
const frameList = frames =>
  element(
    'ol',
    'stack',
    ...frames.map(name => Object.assign(element('li', '', name), {title: name})),
  );

/**
 * Kernel frames are folded away above the program's.
 * @param {View} view
 * @param {number} node
 */
function stackOf({trace}, node) {
  const frames = trace.stack(node);
  const user = frames.findIndex(name => !name.endsWith('_[k]'));
  if (user < 3 || frames[user] === '[cut]') return frameList(frames);
  const summary = element('summary', '', `${counted(user, 'kernel frame')}`);
  return element(
    'div',
    '',
    element('details', 'kernel', summary, frameList(frames.slice(0, user))),
    frameList(frames.slice(user)),
  );
}

/**
 * @param {string} id
 * @param {string} title
 * @param {(Node | null)[]} children
 */
const section = (id, title, ...children) =>
  Object.assign(element('section', '', element('h3', '', title), ...children), {id});

/**
 * A link to a thread's lane, if it has one, and to a span there, if the page holds it.
 * @param {View} view
 * @param {number} thread
 * @param {number} span
 * @param {string} text
 */
function threadLink(view, thread, span, text) {
  if (!view.trace.lanes.includes(thread)) return text;
  return button(
    'link',
    () => {
      view.reveal(thread);
      if (span !== NO_SPAN) view.pick(span);
    },
    text,
  );
}

/**
 * @param {View} view
 * @param {import('./trace.js').Chain} chain
 * @param {import('./trace.js').Step} step
 */
function stepItem(view, chain, {thread, display, ns, depth, isCause, text, stack}) {
  const {trace} = view;
  const [first, last] = trace.spansIn(thread, chain);
  const overlap = (/** @type {number} */ span) =>
    Math.min(trace.end(span), chain.end) - Math.max(trace.spans.start[span], chain.start);
  let longest = NO_SPAN;
  for (let span = first; span < last; span++) {
    const isAlike =
      trace.spans.display[span] === display && (!trace.isWait(span) || trace.spans.stack[span] === stack);
    if (isAlike && (longest === NO_SPAN || overlap(span) > overlap(longest))) longest = span;
  }
  const name = thread ? threadLink(view, thread, longest, trace.threadLabel(thread)) : 'Others';
  const head = element(
    'div',
    'head',
    swatch(display),
    element('span', 'grow', name),
    isCause ? element('span', 'badge warning', 'cause') : null,
    element('span', 'dim', percent(ns, chain.ns)),
    element('strong', '', figure(ns, duration(ns))),
  );
  const body = stack
    ? element('details', '', element('summary', '', text), stackOf(view, stack))
    : element('p', '', text);
  const item = element('li', isCause ? 'cause' : '', head, body);
  item.style.marginLeft = `${Math.min(depth, MOST_INDENTS) * 10}px`;
  return item;
}

/**
 * Shows the first and the last of the steps that lead to the cause, and folds the others away.
 * @param {View} view
 * @param {import('./trace.js').Chain} chain
 */
function stepLists(view, chain) {
  const list = (/** @type {typeof chain.steps} */ steps) =>
    element('ol', 'chain', ...steps.map(step => stepItem(view, chain, step)));
  const folded = (/** @type {typeof chain.steps} */ steps, /** @type {string} */ noun) =>
    steps.length
      ? element(
          'details',
          'more',
          element('summary', 'dim', counted(steps.length, noun)),
          list(steps),
        )
      : null;
  const cause = chain.steps.findIndex(({isCause}) => isCause);
  const major = chain.steps.filter(
    ({ns}, index) => ns >= chain.ns * LEAST_SHARE || index === cause,
  );
  const last = Math.max(major.indexOf(chain.steps[cause]) - 1, 0);
  const first = last > MOST_INDENTS ? 1 : last;
  return [
    list(major.slice(0, first)),
    folded(major.slice(first, last), 'further step'),
    list(major.slice(last)),
    folded(
      chain.steps.filter(step => !major.includes(step)),
      'smaller step',
    ),
  ];
}

/**
 * @param {View} view
 * @param {number} span
 */
function chainSection(view, span) {
  const {trace} = view;
  const chain = trace.chainOf(span);
  const {tid} = trace.threads[trace.spans.thread[span]];
  const middle = trace.spans.start[span] + trace.spans.length[span] / 2;
  const why = command(
    `dial9ctl why ${trace.data.metadata.source} --tid ${tid} --at ${trace.clock.iso(middle)}`,
  );
  if (!chain)
    return section(
      'chain',
      'Why',
      element(
        'p',
        'remark dim',
        'The page holds the chains of the worst stalls. For this one, run:',
      ),
      why,
    );
  return section(
    'chain',
    'Why',
    element('p', 'remark', `${[chain.summary, chain.waker].filter(Boolean).join('; ')}.`),
    Object.assign(element('p', 'remark', chain.cause), {id: 'cause'}),
    ...stepLists(view, chain),
    element('p', 'remark', chain.ending),
    ...chain.notes.map(note => element('p', 'remark dim', note)),
    why,
  );
}

/**
 * @param {View} view
 * @param {number} span
 */
function samplesSection(view, span) {
  const {trace} = view;
  /** @type {Map<number, number>} */
  const counts = new Map();
  const [first, last] = trace.samplesIn(trace.spans.thread[span], view.rangeOf(span));
  for (const stack of trace.data.samples.stack.subarray(first, last))
    counts.set(stack, (counts.get(stack) ?? 0) + 1);
  const [commonest] = [...counts].sort((a, b) => b[1] - a[1]);
  return commonest
    ? section(
        'stack',
        `Stack in ${commonest[1]} of ${counted(last - first, 'sample')}`,
        stackOf(view, commonest[0]),
      )
    : null;
}

/**
 * @param {View} view
 * @param {number} span
 */
export function detailsOf(view, span) {
  const {trace} = view;
  const {thread, display, start, before, stack, other, wakerStack, isDigested} = trace.spans;
  const {process, pid} = trace.threads[thread[span]];
  const counterpart = spanCounterpart(trace, span);
  /** @type {[string, Node | string][]} */
  const pairs = [
    ['Thread', trace.threadLabel(thread[span])],
    ['Process', `${process}[${pid}]`],
    ['From', trace.clock.timeOfDay(start[span] - before[span], 6)],
    ...turnFacts(trace, span),
  ];
  if (counterpart)
    pairs.push([
      counterpart[0],
      threadLink(view, other[span], trace.spanAt(other[span], trace.end(span) - 1), counterpart[1]),
    ]);
  if (isDigested[span]) pairs.push(['Source', 'a digest']);
  const isRunning = display[span] === DisplayState.RUNNING;
  return element(
    'div',
    'details',
    element(
      'h2',
      'head',
      swatch(display[span]),
      element('span', 'grow', spanState(trace, span)),
      figure(trace.wholeLength(span), spanLength(trace, span)),
    ),
    facts(pairs),
    element(
      'div',
      'actions',
      button('', () => view.visit(span), 'Zoom to it'),
      button('', () => view.select(view.rangeOf(span)), 'Select as range'),
    ),
    isRunning || display[span] === DisplayState.UNKNOWN ? null : chainSection(view, span),
    isRunning ? samplesSection(view, span) : null,
    stack[span] ? section('stack', 'Stack', stackOf(view, stack[span])) : null,
    wakerStack[span]
      ? section('waker-stack', 'Waker’s stack', stackOf(view, wakerStack[span]))
      : null,
  );
}
