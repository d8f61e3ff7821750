// The three flame graphs of the selected range and the filtered threads.
import {button, byId, command, element, figure, find} from './dom.js';
import {FlameGraph, amountText} from './flame_graph.js';
import {counted, duration} from './format.js';
import {onGestures} from './pointer.js';
import {Profile} from './profile.js';
import {ROW_HEIGHT} from './scale.js';
import {DisplayState} from './trace.js';

const OFF_CPU = [DisplayState.RUNNABLE, DisplayState.STALLED, DisplayState.BLOCKED, DisplayState.IDLE];
const KINDS = [
  {label: 'CPU', displays: [DisplayState.SAMPLE], unit: 'samples'},
  {label: 'Off-CPU', displays: OFF_CPU, unit: 'ns'},
  {label: 'Wall', displays: [DisplayState.RUNNING, ...OFF_CPU, DisplayState.UNKNOWN], unit: 'ns'},
];

/**
 * @param {import('./view.js').View} view
 * @param {Profile['range']} range
 */
function showScope(view, {start, end, isPartial}) {
  const {
    clock,
    data: {metadata},
  } = view.trace;
  const isWidened = view.selected && (start < view.selected.start || end > view.selected.end);
  const threads = view.filter ? `, ${counted(view.threads.length, 'thread')}` : '';
  if (!view.selected) {
    byId('scope').replaceChildren(
      `Whole trace${threads}. Drag across the lanes to select a range.`,
    );
    return;
  }
  const widened = isPartial
    ? ', without the summed time'
    : isWidened
      ? ', widened to whole sums'
      : '';
  const text = `${duration(end - start)} from ${clock.timeOfDay(start, 6)}${widened}${threads}`;
  const words = [
    isPartial ? 'dial9ctl view' : 'dial9ctl report',
    metadata.source,
    metadata.filters,
    '--since',
    clock.iso(start),
    '--until',
    clock.iso(end),
  ];
  byId('scope').replaceChildren(
    element('strong', '', text),
    button('link', () => view.frame({start, end}, 0.05), 'Zoom'),
    button('link', () => view.select(null), 'Clear'),
    command(words.filter(Boolean).join(' ')),
  );
}

/**
 * Until the divider is dragged, the panel takes what few lanes leave.
 * @param {number} rows
 */
function startDivider(rows) {
  const [lanes, panel] = [byId('scroller'), byId('flame-panel')];
  lanes.style.maxHeight = `${(rows + 1) * ROW_HEIGHT}px`;
  onGestures(byId('divider'), {
    drag(down) {
      const height = panel.offsetHeight;
      lanes.style.maxHeight = '';
      return {
        move: event => (panel.style.flex = `0 1 ${Math.max(height - (event.y - down.y), 0)}px`),
      };
    },
  });
}

/** @param {import('./view.js').View} view */
export function startFlamePanel(view) {
  const graph = new FlameGraph(byId('flame-tools'), byId('flame-graph'));
  const withIdle = find('with-idle', HTMLInputElement);
  const displaysOf = (/** @type {typeof KINDS[0]} */ {displays}) =>
    displays.filter(display => withIdle.checked || display !== DisplayState.IDLE);
  const tabs = KINDS.map(kind => button('tab', () => show((chosen = kind))));
  let profile = new Profile(view.trace, [], view.whole);
  let chosen = KINDS[0];

  /** @param {typeof chosen} shown */
  function show(shown) {
    KINDS.forEach((kind, index) => {
      const total = profile.total(displaysOf(kind));
      tabs[index].replaceChildren(`${kind.label} `, figure(total, amountText(total, kind.unit)));
      tabs[index].ariaPressed = String(kind === shown);
    });
    withIdle.disabled = shown.unit !== 'ns';
    graph.show(profile.tree(displaysOf(shown)), shown.unit);
  }

  byId('kinds').append(...tabs);
  withIdle.addEventListener('change', () => show(chosen));
  view.follow(['selected', 'threads'], () => {
    profile = new Profile(view.trace, view.threads, view.selected ?? view.whole);
    showScope(view, profile.range);
    show(chosen);
  });
  startDivider(view.rows.length);
}
