// A canvas that is drawn in CSS pixels, at most once a frame.
import {SANS, onThemeChange} from './theme.js';

/** @typedef {CanvasRenderingContext2D} Pen */

/** @param {HTMLCanvasElement} canvas */
export function penOf(canvas) {
  const pen = canvas.getContext('2d');
  if (!pen) throw new Error('the browser has no canvas');
  return pen;
}

/**
 * Returns a function that asks for a redraw. A new size or theme asks for one too.
 * @param {HTMLCanvasElement} canvas
 * @param {(pen: Pen, width: number, height: number) => void} draw
 */
export function surface(canvas, draw) {
  const pen = penOf(canvas);
  let isDue = false;
  const redraw = () => {
    isDue = false;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${SANS}`;
    pen.textBaseline = 'middle';
    draw(pen, canvas.clientWidth, canvas.clientHeight);
  };
  const request = () => {
    if (!isDue) requestAnimationFrame(redraw);
    isDue = true;
  };
  new ResizeObserver(request).observe(canvas);
  onThemeChange(request);
  return request;
}

/**
 * As much of the text as fits, or nothing if that is too little to read.
 * @param {Pen} pen
 * @param {string} text
 * @param {number} room
 */
export function fitted(pen, text, room) {
  if (room < 16) return '';
  const width = pen.measureText(text).width;
  if (width <= room) return text;
  for (let length = Math.floor((text.length * room) / width); length > 3; length--) {
    const short = `${text.slice(0, length)}…`;
    if (pen.measureText(short).width <= room) return short;
  }
  return '';
}
