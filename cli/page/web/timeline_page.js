// The page of `dial9ctl view`.
import {startFlamePanel} from './flame_panel.js';
import {showHeader, startToolbar} from './header.js';
import {startKeys} from './keys.js';
import {openPage} from './payload.js';
import {startPointer} from './pointer.js';
import {startAxis, startOverview} from './ruler.js';
import {Sidebar} from './sidebar.js';
import {startTheme} from './theme.js';
import {Timeline} from './timeline.js';
import {Trace} from './trace.js';
import {View} from './view.js';

startTheme();
openPage((/** @type {import('./trace.js').Payload} */ payload) => {
  const view = new View(new Trace(payload));
  showHeader(view.trace);
  startToolbar(view);
  startOverview(view);
  startAxis(view);
  startPointer(new Timeline(view));
  startFlamePanel(view);
  startKeys(view, new Sidebar(view));
});
