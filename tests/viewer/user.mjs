// What a user does to the timeline page, and reads from it.
import assert from 'node:assert/strict';
import {NAMES_WIDTH, ROW_HEIGHT} from '../../cli/page/web/scale.js';

/** Nanoseconds since 1970, of RFC 3339 with nine decimals. */
export function wallNs(text) {
  const [, seconds, fraction, zone] = text.match(/^(.*)\.(\d{9})(.*)$/);
  return BigInt(Date.parse(seconds + zone)) * 1_000_000n + BigInt(fraction);
}

export function assertNear(actual, expected, tolerance) {
  assert.ok(
    Math.abs(actual - expected) <= tolerance,
    `${actual} is not ${expected} ± ${tolerance}`,
  );
}

export class User {
  /** Times are those of the report: monotonic nanoseconds. */
  constructor(page, report) {
    this.page = page;
    this.timeOf = text => report.start_ns + Number(wallNs(text) - wallNs(report.time));
  }

  text = selector => this.page.locator(selector).first().textContent();
  texts = selector => this.page.locator(selector).allTextContents();
  figures = selector =>
    this.page.locator(selector).evaluateAll(all => all.map(({value}) => Number(value)));
  nextFrame = () => this.page.evaluate('new Promise(drawn => requestAnimationFrame(drawn))');

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  async visible() {
    const label = await this.page.getAttribute('#axis', 'aria-label');
    const [start, end] = label
      .match(/From (.*) to (.*)/)
      .slice(1)
      .map(this.timeOf);
    return {start, end, length: end - start};
  }

  /** Folds the CPUs away, so that the process is row 1 and the thread row 2. */
  async showAlone(tid) {
    const {x, y} = await this.page.locator('#lanes').boundingBox();
    await this.page.mouse.click(x + 20, y + ROW_HEIGHT / 2);
    await this.page.fill('#filter', String(tid));
    await this.press('Enter');
    assert.match(await this.text('#matching'), /^1 of /);
  }

  /** What the tooltip calls each row in sight, in a window that is tall enough for them. */
  async rowTitles() {
    await this.page.setViewportSize({width: 1400, height: 1400});
    await this.nextFrame();
    const {x, y, height} = await this.page.locator('#lanes').boundingBox();
    const titles = [];
    for (let top = 0; top + ROW_HEIGHT < height; top += ROW_HEIGHT) {
      await this.page.mouse.move(x + 20, y + top + ROW_HEIGHT / 2);
      titles.push((await this.texts('#tooltip:not([hidden]) strong'))[0]);
    }
    return titles;
  }

  async pointAt(time, row = 2) {
    const {x, y, width} = await this.page.locator('#lanes').boundingBox();
    const {start, length} = await this.visible();
    return [
      x + NAMES_WIDTH + ((time - start) / length) * (width - NAMES_WIDTH),
      y + (row + 0.6) * ROW_HEIGHT,
    ];
  }

  async drag(from, to) {
    await this.page.mouse.move(...from);
    await this.page.mouse.down();
    await this.page.mouse.move(...to, {steps: 2});
    await this.page.mouse.up();
  }

  /** The colours in a few pixels around a point of a canvas, each like `0,114,178,255`. */
  async coloursAt(selector, [x, y]) {
    await this.nextFrame();
    const bytes = await this.page.locator(selector).evaluate(
      (canvas, point) => {
        const box = canvas.getBoundingClientRect();
        return [
          ...canvas.getContext('2d').getImageData(point.x - box.x, point.y - box.y - 2, 6, 4).data,
        ];
      },
      {x, y},
    );
    return new Set(bytes.join().match(/\d+,\d+,\d+,\d+/g));
  }

  async holding(key, action) {
    await this.page.keyboard.down(key);
    await action();
    await this.page.keyboard.up(key);
    await this.nextFrame();
  }
}
