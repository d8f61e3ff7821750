// Usage: node read_stall.mjs PAGE REPORT TID [TIME_NS]
// Picks one of a thread's stalls, and prints as JSON what the page says of it. It is the first in
// the list, or the one that a click at that time in the row of long turns hits.
import {readFileSync} from 'node:fs';
import {withPage} from './browser.mjs';
import {User} from './user.mjs';

const [file, reportFile, tid, time] = process.argv.slice(2);
const report = JSON.parse(readFileSync(reportFile, 'utf8'));
/** Digests do not tell on which CPU a thread ran, so their page has no row for CPUs. */
const hasCpus = report.cpus.length > 0;

await withPage(file, async (page, open) => {
  await open();
  const user = new User(page, report);
  if (hasCpus) await user.showAlone(tid);
  else await page.fill('#filter', tid);
  await page.click('#pages button:has-text("Stalls")');
  const listed = await user.texts('#side-page li');
  let colours = [];
  if (time) {
    const point = await user.pointAt(Number(time), hasCpus ? 3 : 2);
    colours = [...(await user.coloursAt('#lanes', point))];
    await page.mouse.click(...point);
  } else {
    await page.click('#side-page li button');
  }
  const names = await user.texts('.details .facts dt');
  const values = await user.texts('.details .facts dd');
  const stall = {
    listed,
    colours,
    title: await user.text('.details h2 .grow'),
    duration_ns: (await user.figures('.details h2 data'))[0],
    facts: Object.fromEntries(names.map((name, index) => [name, values[index]])),
    cause: await user.text('#cause'),
    stack: await user.texts('#stack li'),
  };
  console.log(JSON.stringify(stall));
});
