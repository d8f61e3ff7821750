// How each state is drawn. Each has a texture or a height of its own, so that hue is never needed.
import {element} from './dom.js';
import {penOf, surface} from './surface.js';
import {colour} from './theme.js';
import {DisplayState} from './trace.js';

/** @typedef {import('./surface.js').Pen} Pen */
/** @typedef {(x: number, y: number) => boolean} Texture */

/** @type {Record<string, Texture>} */
const TEXTURES = {
  running: () => false,
  runnable: (x, y) => (x + y) % 6 < 2,
  stalled: (x, y) => y % 3 === 1 && (x + (y > 2 ? 3 : 0)) % 6 < 2,
  blocked: (x, y) => (x + y) % 6 === 0 || x === y,
  idle: () => false,
  unknown: x => x % 3 === 0,
  turn: x => x % 6 === 0,
  gap: (x, y) => x === y,
  digest: (x, y) => x === 0 && y === 0,
};
const TILE = 6;

/** By DisplayState. */
export const DISPLAY_STATES = [
  {key: 'running', label: 'Running', hint: 'On a CPU'},
  {key: 'runnable', label: 'Runnable', hint: 'Waiting for a CPU'},
  {key: 'stalled', label: 'Stalled', hint: 'Asleep and held up, as by a lock'},
  {key: 'blocked', label: 'Blocked', hint: 'In uninterruptible sleep, as for a disk'},
  {key: 'idle', label: 'Idle', hint: 'Asleep, waiting for work, input or a timer'},
  {key: 'unknown', label: 'Unknown', hint: 'Not recorded'},
];

const TURN = {
  key: 'turn',
  label: 'Long turn',
  hint: 'Far longer over one piece of work than usual, or saturated',
};

/** @param {number} display of a span */
export const lookOf = display => (display === DisplayState.TURN ? TURN : DISPLAY_STATES[display]);

export const IDLE_HEIGHT = 3;

/** @type {Map<string, CanvasPattern | string>} */
const fills = new Map();

/**
 * @param {Pen} pen
 * @param {string} key of TEXTURES
 */
export function fillOf(pen, key) {
  const [ground, ink] = [colour(key), colour(`${key}-ink`)];
  if (!ink) return ground;
  const known = fills.get(key + ground + ink);
  if (known) return known;

  const tile = Object.assign(element('canvas', ''), {width: TILE, height: TILE});
  const tilePen = penOf(tile);
  for (let x = 0; x < TILE; x++) {
    for (let y = 0; y < TILE; y++) {
      tilePen.fillStyle = TEXTURES[key](x, y) ? ink : ground;
      tilePen.fillRect(x, y, 1, 1);
    }
  }
  const fill = pen.createPattern(tile, 'repeat') ?? ground;
  fills.set(key + ground + ink, fill);
  return fill;
}

/**
 * @param {Pen} pen
 * @param {number} display
 * @param {{x: number, y: number, width: number, height: number}} box
 */
export function paintState(pen, display, {x, y, width, height}) {
  const painted = display === DisplayState.IDLE ? IDLE_HEIGHT : height;
  pen.fillStyle = fillOf(pen, lookOf(display).key);
  pen.fillRect(x, y + height - painted, width, painted);
}

/** @param {number} display */
export function swatch(display) {
  const canvas = Object.assign(element('canvas', 'swatch'), {width: 18, height: 12});
  paintState(penOf(canvas), display, {x: 0, y: 0, width: 18, height: 12});
  return canvas;
}

export function legend() {
  return [...DISPLAY_STATES.keys(), DisplayState.TURN].map(display => {
    const {label, hint} = lookOf(display);
    const canvas = element('canvas', 'swatch');
    surface(canvas, (pen, width, height) => paintState(pen, display, {x: 0, y: 0, width, height}));
    return Object.assign(element('li', '', canvas, label), {title: hint});
  });
}
