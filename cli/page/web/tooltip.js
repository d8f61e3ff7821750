// The note beside the pointer.
import {byId, element} from './dom.js';

const DISTANCE = 14;

/**
 * @param {MouseEvent} event
 * @param {string[]} lines the first is its title; none hides it
 */
export function showTooltip({clientX, clientY}, [title, ...lines]) {
  const tooltip = byId('tooltip');
  tooltip.hidden = title === undefined;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(
    element('strong', '', title),
    ...lines.map(line => element('div', '', line)),
  );
  const isLow = clientY + DISTANCE + tooltip.offsetHeight > innerHeight;
  const left = Math.min(clientX + DISTANCE, innerWidth - tooltip.offsetWidth - 4);
  tooltip.style.left = `${Math.max(0, left)}px`;
  tooltip.style.top = `${isLow ? clientY - DISTANCE - tooltip.offsetHeight : clientY + DISTANCE}px`;
}

export function hideTooltip() {
  byId('tooltip').hidden = true;
}
