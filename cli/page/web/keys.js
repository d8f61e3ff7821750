// What the keyboard does, and the help that lists it.
import {byId, element, find} from './dom.js';
import {ROW_HEIGHT} from './scale.js';
import {toggleTheme} from './theme.js';
import {NO_SPAN} from './trace.js';

/** @typedef {import('./view.js').View} View */
/** @typedef {{keys: string[], help: string, run: (key: string) => void}} Binding */

const MOUSE_HELP = [
  ['Click', 'Show a wait’s or a turn’s stack and chain; double-click to zoom to it'],
  ['Drag', 'Select a range for the flame graphs'],
  ['Ctrl + wheel', 'Zoom; so does the wheel alone over the time axis'],
  ['Shift + drag', 'Pan; so do Shift + wheel and dragging the time axis'],
  ['Click a name', 'Fold a process, or show one thread alone'],
  ['Overview', 'Drag to zoom to a range, click to move there'],
];
/** @type {Record<string, string>} */
const KEY_NAMES = {ArrowLeft: '←', ArrowRight: '→', ArrowUp: '↑', ArrowDown: '↓', Escape: 'Esc'};

/** @param {View} view */
const focusOf = view =>
  view.selected ?? (view.picked === NO_SPAN ? view.whole : view.rangeOf(view.picked));

/**
 * @param {View} view
 * @param {number} step
 */
function stepAlongThread(view, step) {
  const {trace, picked} = view;
  const {thread} = trace.spans;
  const turns = trace.turnsByThread.get(thread[picked]) ?? [];
  const span = trace.turnOf(picked) ? turns[turns.indexOf(picked) + step] : picked + step;
  if (picked === NO_SPAN || thread[span] !== thread[picked]) return;
  if (!trace.turnOf(span) !== !trace.turnOf(picked)) return;
  const {start, end} = view.rangeOf(span);
  if (end <= view.visible.start || start >= view.visible.end)
    view.show(start - view.visibleNs / 2, view.visibleNs);
  view.pick(span);
}

/**
 * @param {View} view
 * @param {import('./sidebar.js').Sidebar} sidebar
 * @returns {Binding[]}
 */
function bindings(view, sidebar) {
  const scroller = byId('scroller');
  return [
    {keys: ['w', '+', '='], help: 'Zoom in', run: () => view.zoom(1.5)},
    {keys: ['s', '-'], help: 'Zoom out', run: () => view.zoom(1 / 1.5)},
    {keys: ['a', 'ArrowLeft'], help: 'Pan left', run: () => view.pan(-0.15)},
    {keys: ['d', 'ArrowRight'], help: 'Pan right', run: () => view.pan(0.15)},
    {
      keys: ['ArrowUp', 'ArrowDown'],
      help: 'Scroll the lanes',
      run: key => scroller.scrollBy(0, (key === 'ArrowUp' ? -3 : 3) * ROW_HEIGHT),
    },
    {keys: ['0'], help: 'Show the whole trace', run: () => view.frame(view.whole, 0)},
    {
      keys: ['f'],
      help: 'Zoom to the range, or to the picked interval',
      run: () => view.frame(focusOf(view), 0.05),
    },
    {
      keys: ['r'],
      help: 'Select the picked interval as the range, or else all in view',
      run: () => view.select(view.picked === NO_SPAN ? view.visible : view.rangeOf(view.picked)),
    },
    {
      keys: ['n', 'p'],
      help: 'Next or previous of the longest stalls',
      run: key => sidebar.stepStalls(key === 'n' ? 1 : -1),
    },
    {
      keys: ['[', ']'],
      help: 'The thread’s previous or next interval',
      run: key => stepAlongThread(view, key === '[' ? -1 : 1),
    },
    {
      keys: ['1', '2', '3'],
      help: 'CPU, off-CPU or wall flame graph',
      run: key => byId('kinds').querySelectorAll('button')[Number(key) - 1].click(),
    },
    {keys: ['/'], help: 'Filter threads', run: () => byId('filter').focus()},
    {keys: ['g'], help: 'Search the flame graph', run: () => byId('search').focus()},
    {keys: ['c'], help: 'Fold or unfold all processes', run: () => view.toggleAll()},
    {keys: ['t'], help: 'Light or dark', run: toggleTheme},
    {
      keys: ['Escape'],
      help: 'Drop the range, and then the picked interval',
      run: () => (view.selected ? view.select(null) : view.pick(NO_SPAN)),
    },
    {keys: ['?'], help: 'This help', run: () => find('help', HTMLDialogElement).showModal()},
  ];
}

/**
 * @param {string[]} names
 * @param {string} help
 */
const helpRow = (names, help) => [
  element('dt', '', ...names.map(name => element('kbd', '', name))),
  element('dd', '', help),
];

/**
 * @param {View} view
 * @param {import('./sidebar.js').Sidebar} sidebar
 */
export function startKeys(view, sidebar) {
  const table = bindings(view, sidebar);
  const dialog = find('help', HTMLDialogElement);
  const press = (/** @type {string} */ key) => {
    const binding = table.find(({keys}) => keys.includes(key));
    binding?.run(key);
    return Boolean(binding);
  };
  addEventListener('keydown', event => {
    const {target, key} = event;
    if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) return;
    if (
      target instanceof HTMLSelectElement ||
      (target instanceof HTMLInputElement && target.type === 'search')
    ) {
      if (key === 'Escape' || key === 'Enter') target.blur();
    } else if (press(key.length === 1 ? key.toLowerCase() : key)) {
      event.preventDefault();
    }
  });
  for (const control of document.querySelectorAll('button'))
    control.addEventListener('click', () => press(control.dataset.key ?? ''));

  byId('mouse-help').append(...MOUSE_HELP.flatMap(([name, help]) => helpRow([name], help)));
  byId('key-help').append(
    ...table.flatMap(({keys, help}) =>
      helpRow(
        keys.map(key => KEY_NAMES[key] ?? key),
        help,
      ),
    ),
  );
  dialog.addEventListener('click', () => dialog.close());
}
