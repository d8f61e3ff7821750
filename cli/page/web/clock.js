// Wall-clock time, in the zone in which the page was written, so that it matches dial9ctl's output.

/**
 * What the wall clock read at `start`. Times on a page are nanoseconds from its window's start.
 * @typedef {{start: number, seconds: number, nanos: number, utcOffset: number,
 *            zone: string}} Reading
 */

export class Clock {
  /** @param {Reading[]} readings in order; at least one */
  constructor(readings) {
    this.readings = readings;
  }

  /** @param {number} time */
  #read(time) {
    let index = this.readings.length - 1;
    while (index > 0 && this.readings[index].start > time) index--;
    const reading = this.readings[index];
    const ns = Math.round(time) - reading.start + reading.nanos;
    const whole = Math.floor(ns / 1e9);
    return {reading, seconds: reading.seconds + reading.utcOffset + whole, nanos: ns - whole * 1e9};
  }

  /**
   * Like `2026-12-25T14:03:07.123456789`.
   * @param {number} time
   */
  #text(time) {
    const {seconds, nanos} = this.#read(time);
    const whole = new Date(seconds * 1000).toISOString().slice(0, 19);
    return `${whole}.${String(nanos).padStart(9, '0')}`;
  }

  /** @param {number} time */
  date(time) {
    return this.#text(time).slice(0, 10);
  }

  /** @param {number} time */
  zone(time) {
    return this.#read(time).reading.zone;
  }

  /**
   * @param {number} time
   * @param {number} decimals
   */
  timeOfDay(time, decimals = 3) {
    return this.#text(time).slice(11, decimals ? 20 + decimals : 19);
  }

  /**
   * For `--since`, `--until` and `--at`.
   * @param {number} time
   */
  iso(time) {
    const offset = this.#read(time).reading.utcOffset;
    const hours = new Date(Math.abs(offset) * 1000).toISOString().slice(11, 16);
    return this.#text(time) + (offset ? (offset < 0 ? '-' : '+') + hours : 'Z');
  }

  /**
   * The first moment from `time` on at which the clock shows a multiple of `step`.
   * @param {number} time
   * @param {number} step
   */
  nextRound(time, step) {
    const {seconds, nanos} = this.#read(time);
    const past = ((seconds % 86400) * 1e9 + nanos) % step;
    return Math.round(time) + (past ? step - past : 0);
  }
}
