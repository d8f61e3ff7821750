// Reads the data that page.c wrote into the page, and opens the page with it.
import {byId} from './dom.js';

/** @typedef {{table: string, column: string, rows: number, isSorted: boolean}} Column */

/** @param {string} id */
async function inflate(id) {
  const text = atob(byId(id).textContent ?? '');
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  byId(id).remove();
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/**
 * Bitwise operators stop at 32 bits, so this multiplies.
 * @param {Uint8Array} bytes
 * @param {number} offset
 * @param {Float64Array} values
 * @returns {number} the offset of the next column
 */
function readNumbers(bytes, offset, values) {
  for (let row = 0; row < values.length; row++) {
    let value = 0;
    let scale = 1;
    for (; bytes[offset] >= 128; scale *= 128) value += (bytes[offset++] - 128) * scale;
    values[row] = value + bytes[offset++] * scale;
  }
  return offset;
}

/** @param {Float64Array} values zigzag differences */
function sumDifferences(values) {
  for (let row = 0, sum = 0; row < values.length; row++) {
    const half = values[row] / 2;
    sum += Number.isInteger(half) ? half : -half - 0.5;
    values[row] = sum;
  }
}

async function readPayload() {
  const [head, numbers] = await Promise.all([inflate('head'), inflate('numbers')]);
  /** @type {{values: Record<string, Record<string, unknown>>, layout: Column[]}} */
  const {values, layout} = JSON.parse(new TextDecoder().decode(head));
  let offset = 0;
  for (const {table, column, rows, isSorted} of layout) {
    const cells = new Float64Array(rows);
    offset = readNumbers(numbers, offset, cells);
    if (isSorted) sumDifferences(cells);
    (values[table] ??= {})[column] = cells;
  }
  return values;
}

/**
 * @template Payload
 * @param {(payload: Payload) => void} show
 */
export async function openPage(show) {
  try {
    const payload = /** @type {Payload} */ (await readPayload());
    byId('page').hidden = false;
    byId('status').hidden = true;
    show(payload);
    requestAnimationFrame(() => (document.body.dataset.ready = 'true'));
  } catch (error) {
    byId('page').hidden = true;
    byId('status').hidden = false;
    byId('status').textContent =
      `Cannot open this page: ${error}. It is damaged, or the browser is older than 2023. ` +
      'Write it again with dial9ctl.';
  }
}
