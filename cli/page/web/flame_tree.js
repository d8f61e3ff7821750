// Stacks added up into a tree.

export class Frame {
  /** @type {Map<string, Frame>} */
  children = new Map();
  /** Its own and its callees'. */
  value = 0;

  /**
   * @param {string} name
   * @param {Frame | null} parent
   */
  constructor(name, parent = null) {
    this.name = name;
    this.parent = parent;
  }

  /**
   * @param {string[]} names from the root to the leaf
   * @param {number} value
   */
  add(names, value) {
    /** @type {Frame} */
    let frame = this;
    frame.value += value;
    for (const name of names) {
      const child = frame.children.get(name) ?? new Frame(name, frame);
      frame.children.set(name, child);
      child.value += value;
      frame = child;
    }
  }

  /** From the root down to this frame. */
  path() {
    /** @type {Frame[]} */
    const frames = [this];
    while (frames[0].parent) frames.unshift(frames[0].parent);
    return frames;
  }

  /**
   * The value of the stacks with a matching frame, each counted once.
   * @param {(name: string) => boolean} matches
   * @returns {number}
   */
  matchingValue(matches) {
    if (this.parent && matches(this.name)) return this.value;
    let sum = 0;
    for (const child of this.children.values()) sum += child.matchingValue(matches);
    return sum;
  }
}

/** @param {string} folded lines like `root;...;leaf VALUE` */
export function treeOfFolded(folded) {
  const root = new Frame('all');
  for (const line of folded.split('\n')) {
    const space = line.lastIndexOf(' ');
    const value = Number(line.slice(space + 1));
    if (space > 0 && value > 0) root.add(line.slice(0, space).split(';'), value);
  }
  return root;
}
