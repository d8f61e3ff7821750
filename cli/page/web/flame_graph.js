// A flame graph with search and zoom, with its root at the top. It knows nothing of traces.
import {button, element, figure} from './dom.js';
import {Frame} from './flame_tree.js';
import {bytes, counted, duration, percent} from './format.js';
import {fitted, surface} from './surface.js';
import {colour, isDark} from './theme.js';
import {hideTooltip, showTooltip} from './tooltip.js';

/** @typedef {{frame: Frame, x: number, width: number}} Box x and width are shares of the graph */

const FRAME_HEIGHT = 18;
const LEAST_SHARE = 1 / 3000;
const TRUNK_SHARE = 0.9;
const LONGEST_TRUNK = 14;
const TRUNK_TOP = 2;
const TRUNK_FOOT = 4;

/**
 * @param {number} value
 * @param {string} unit
 */
export const amountText = (value, unit) =>
  unit === 'ns' ? duration(value) : unit === 'bytes' ? bytes(value) : counted(value, 'sample');

/**
 * The same name has the same shade everywhere. Kernel frames, which end in _[k], are blue.
 * @param {string} name
 * @param {number} depth
 */
function shade(name, depth) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 9973;
  const lightness = (isDark() ? 29 : 76) + (hash % 9);
  if (!depth || name.startsWith('[')) return colour('line');
  if (name.endsWith('_[k]'))
    return `hsl(${198 + (hash % 17)} ${isDark() ? 38 : 58}% ${lightness}%)`;
  return `hsl(${(isDark() ? 10 : 20) + (hash % 23)} ${isDark() ? 58 : 88}% ${lightness}%)`;
}

/**
 * By depth. The callers of the focus take the whole width, and callees go from largest to smallest.
 * @param {Frame} focus
 */
function layOut(focus) {
  /** @type {Box[][]} */
  const levels = focus.path().map(frame => [{frame, x: 0, width: 1}]);
  for (let depth = levels.length - 1; levels[depth]; depth++) {
    for (const box of levels[depth]) {
      let {x} = box;
      for (const frame of [...box.frame.children.values()].sort((a, b) => b.value - a.value)) {
        const width = frame.value / focus.value;
        if (width >= LEAST_SHARE) (levels[depth + 1] ??= []).push({frame, x, width});
        x += width;
      }
    }
  }
  return levels;
}

/**
 * Runtimes put dozens of frames under every stack, which would push all else out of sight. This
 * replaces the middle of such a trunk with one frame that has no value.
 * @param {Box[][]} levels
 */
function foldTrunk(levels) {
  const isTrunk = (/** @type {Box} */ {frame, width}) =>
    width >= TRUNK_SHARE && !frame.name.endsWith('_[k]');
  let length = 0;
  while (levels[length]?.some(isTrunk)) length++;
  if (length <= LONGEST_TRUNK) return;
  const folded = length - TRUNK_TOP - TRUNK_FOOT;
  const frame = new Frame(`[${folded} frames that nearly all stacks share; click to show them]`);
  levels.splice(TRUNK_TOP, folded, [{frame, x: 0, width: 1}]);
}

export class FlameGraph {
  #root = new Frame('all');
  #focus = this.#root;
  #unit = 'samples';
  #foldsTrunk = true;
  /** @type {Box[][]} */
  #levels = [];
  #search = Object.assign(element('input', ''), {
    id: 'search',
    type: 'search',
    placeholder: 'Search functions',
    ariaLabel: 'Search functions',
  });
  #matched = Object.assign(element('output', 'dim'), {id: 'matched'});
  #unzoom = button('', () => this.#zoom(this.#root), 'Reset zoom');
  #canvas = Object.assign(element('canvas', ''), {id: 'flames'});
  #spacer = element('div', 'spacer');
  #scroller = element('div', 'scroller', element('div', 'sticky', this.#canvas), this.#spacer);
  #redraw = surface(this.#canvas, (pen, width, height) => this.#draw(pen, width, height));

  /**
   * @param {HTMLElement} toolbar gets the controls
   * @param {HTMLElement} container gets the graph
   */
  constructor(toolbar, container) {
    toolbar.append(this.#unzoom, this.#matched, this.#search);
    container.append(this.#scroller);
    this.#scroller.addEventListener('scroll', this.#redraw);
    this.#search.addEventListener('input', () => this.#showMatches());
    this.#canvas.addEventListener('click', event => this.#click(event));
    this.#canvas.addEventListener('pointermove', event => this.#hover(event));
    this.#canvas.addEventListener('pointerleave', hideTooltip);
  }

  /**
   * @param {Frame} root
   * @param {string} unit of the values: ns, bytes or samples
   */
  show(root, unit) {
    this.#root = root;
    this.#unit = unit;
    this.#focus = root;
    this.#scroller.scrollTop = 0;
    this.#showMatches();
  }

  /** @param {Frame} focus */
  #zoom(focus) {
    this.#focus = focus;
    this.#levels = focus.value ? layOut(focus) : [];
    if (this.#foldsTrunk && !this.#matcher()) foldTrunk(this.#levels);
    this.#unzoom.hidden = focus === this.#root;
    this.#spacer.style.height = `${this.#levels.length * FRAME_HEIGHT}px`;
    const amount = amountText(focus.value, this.#unit);
    this.#canvas.ariaLabel = `Flame graph of ${focus.name}: ${amount}`;
    this.#redraw();
  }

  /** Null while nothing is typed. It takes no pattern, since names are full of punctuation. */
  #matcher() {
    const text = this.#search.value.trim().toLowerCase();
    return text ? (/** @type {string} */ name) => name.toLowerCase().includes(text) : null;
  }

  #showMatches() {
    const matches = this.#matcher();
    this.#zoom(this.#focus);
    this.#matched.replaceChildren();
    if (matches) {
      const value = this.#root.matchingValue(matches);
      this.#matched.append(
        figure(value, amountText(value, this.#unit)),
        ` (${percent(value, this.#root.value)})`,
      );
      const depth = this.#levels.findIndex(boxes =>
        boxes.some(({frame}) => frame.parent && matches(frame.name)),
      );
      this.#scroller.scrollTop = (depth + 3) * FRAME_HEIGHT - this.#scroller.clientHeight;
    }
  }

  /** @param {MouseEvent} event */
  #frameAt({offsetX, offsetY}) {
    const share = offsetX / this.#canvas.clientWidth;
    const boxes = this.#levels[Math.floor((offsetY + this.#scroller.scrollTop) / FRAME_HEIGHT)];
    return boxes?.find(({x, width}) => x <= share && share < x + width)?.frame;
  }

  /** @param {MouseEvent} event */
  #click(event) {
    const frame = this.#frameAt(event);
    if (frame && !frame.value) this.#foldsTrunk = false;
    this.#zoom(frame?.value ? frame : this.#focus);
  }

  /** @param {MouseEvent} event */
  #hover(event) {
    const frame = this.#frameAt(event);
    this.#canvas.style.cursor = frame ? 'pointer' : '';
    if (!frame?.value) {
      hideTooltip();
      return;
    }
    const own = [...frame.children.values()].reduce(
      (left, child) => left - child.value,
      frame.value,
    );
    const text = (/** @type {number} */ value) =>
      `${amountText(value, this.#unit)} (${percent(value, this.#root.value)})`;
    showTooltip(event, [frame.name, `Total ${text(frame.value)}`, `Self ${text(own)}`]);
  }

  /**
   * @param {import('./surface.js').Pen} pen
   * @param {number} width
   * @param {number} height
   */
  #draw(pen, width, height) {
    const matches = this.#matcher();
    const scrolled = Math.round(this.#scroller.scrollTop);
    pen.fillStyle = colour('dim');
    if (!this.#levels.length)
      pen.fillText(this.#unit === 'ns' ? 'No such time here.' : 'No samples here.', 10, 16);
    this.#levels.forEach((boxes, depth) => {
      const y = depth * FRAME_HEIGHT - scrolled;
      if (y < -FRAME_HEIGHT || y > height) return;
      for (const {frame, ...box} of boxes) {
        const isMatch = depth > 0 && matches?.(frame.name);
        const [x, room] = [box.x * width, box.width * width];
        pen.globalAlpha = matches && !isMatch ? 0.65 : 1;
        pen.fillStyle = isMatch ? colour('match') : shade(frame.name, depth);
        pen.fillRect(x, y, Math.max(room - 1, 0.5), FRAME_HEIGHT - 1);
        pen.fillStyle = colour(isMatch ? 'paper' : 'text');
        const label =
          room > 300 && frame.value
            ? `${frame.name}  ·  ${amountText(frame.value, this.#unit)}`
            : frame.name;
        pen.fillText(fitted(pen, label, room - 8), x + 4, y + FRAME_HEIGHT / 2);
      }
    });
  }
}
