// Numbers as people read them.

/** @type {[number, string][]} */
const UNITS = [
  [3600e9, 'h'],
  [60e9, 'min'],
  [1e9, 's'],
  [1e6, 'ms'],
  [1e3, 'µs'],
];

/** @param {number} ns */
export function duration(ns) {
  const [size, unit] = UNITS.find(([least]) => ns >= least * 0.9995) ?? [1, 'ns'];
  const amount = ns / size;
  return `${amount >= 100 || size === 1 ? Math.round(amount) : amount.toPrecision(3)} ${unit}`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  const amount = size / 1024 ** power;
  const figure = amount >= 100 || !power ? Math.round(amount) : amount.toPrecision(3);
  return `${figure} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {number} number */
export const count = number => number.toLocaleString('en-US');

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? '<0.1%' : `${share.toFixed(1)}%`;
}

/** @param {string} name like `page_fault` */
export const words = name => name.replaceAll('_', ' ');
