// The page of page_write_flame_graph().
import {byId} from './dom.js';
import {FlameGraph} from './flame_graph.js';
import {treeOfFolded} from './flame_tree.js';
import {openPage} from './payload.js';
import {startTheme} from './theme.js';

startTheme();
openPage(
  (/** @type {{title: string, folded: string, unit: string}} */ {title, folded, unit}) => {
    document.title = byId('title').textContent = title;
    new FlameGraph(byId('flame-tools'), byId('flame-graph')).show(treeOfFolded(folded), unit);
  },
);
