// Where things lie on the timeline's canvases.

export const NAMES_WIDTH = 250;
export const ROW_HEIGHT = 24;
export const BAR_TOP = 6;
export const BAR_HEIGHT = 16;

export class Scale {
  /**
   * @param {import('./trace.js').Range} range
   * @param {number} canvasWidth
   */
  constructor(range, canvasWidth) {
    this.range = range;
    this.left = NAMES_WIDTH;
    this.width = Math.max(canvasWidth - NAMES_WIDTH, 1);
    this.right = this.left + this.width;
    this.pixelNs = (range.end - range.start) / this.width;
  }

  /** @param {number} time */
  x(time) {
    return this.left + (time - this.range.start) / this.pixelNs;
  }

  /** @param {number} x */
  time(x) {
    return this.range.start + (x - this.left) * this.pixelNs;
  }

  /**
   * The whole pixels that a range covers: at least one, unless it is out of sight.
   * @param {import('./trace.js').Range} range
   */
  extent({start, end}) {
    const x = Math.max(Math.round(this.x(start)), this.left);
    const isInSight = end >= this.range.start && start <= this.range.end;
    return {
      x,
      width: isInSight ? Math.max(Math.min(Math.round(this.x(end)), this.right) - x, 1) : 0,
    };
  }
}
