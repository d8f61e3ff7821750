// Builds elements. Strings only ever become text nodes.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string | null)[]} children
 */
export function element(tag, className, ...children) {
  const result = document.createElement(tag);
  if (className) result.className = className;
  result.append(...children.filter(child => child !== null));
  return result;
}

/**
 * @param {string} className
 * @param {() => void} action
 * @param {(Node | string | null)[]} children
 */
export function button(className, action, ...children) {
  const result = element('button', className, ...children);
  result.addEventListener('click', action);
  return result;
}

/**
 * @template {HTMLElement} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function find(id, type) {
  const result = document.getElementById(id);
  if (!(result instanceof type)) throw new Error(`the page lacks #${id}`);
  return result;
}

/** @param {string} id */
export const byId = id => find(id, HTMLElement);

/**
 * A rounded figure that keeps its exact value.
 * @param {number} value
 * @param {string} text
 */
export function figure(value, text) {
  const result = element('data', '', text);
  result.value = String(value);
  result.title = value.toLocaleString('en-US');
  return result;
}

/**
 * Its lines break between words, and not at their hyphens.
 * @param {string} text
 */
export function command(text) {
  return element(
    'code',
    'command',
    ...text.split(/( )/).map(word => (word === ' ' ? word : element('span', '', word))),
  );
}

/** @param {[string, Node | string][]} pairs */
export function facts(pairs) {
  const rows = pairs.flatMap(([name, value]) => [
    element('dt', '', name),
    element('dd', '', value),
  ]);
  return element('dl', 'facts', ...rows);
}
