// Light or dark. The colours are in style.css, and canvases ask for them here.
import {byId} from './dom.js';

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const changes = new EventTarget();
/** @type {Map<string, string>} */
const colours = new Map();

export const SANS = 'system-ui, sans-serif';

export const isDark = () => document.documentElement.dataset.theme === 'dark';

/** @param {boolean} dark */
function setDark(dark) {
  document.documentElement.dataset.theme = dark ? 'dark' : 'light';
  colours.clear();
  changes.dispatchEvent(new Event('change'));
}

export const toggleTheme = () => setDark(!isDark());

/** @param {() => void} listener */
export const onThemeChange = listener => changes.addEventListener('change', listener);

/** @param {string} name of a custom property, without its dashes */
export function colour(name) {
  const value =
    colours.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  colours.set(name, value);
  return value;
}

export function startTheme() {
  setDark(prefersDark.matches);
  prefersDark.addEventListener('change', () => setDark(prefersDark.matches));
  byId('theme').addEventListener('click', toggleTheme);
}
