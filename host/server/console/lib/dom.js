// Builds DOM. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * A function among the attributes listens to the event of that name; false and null leave one out.
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} attributes or just a class
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(
    document.createElement(tag),
    typeof attributes === "string" ? { class: attributes } : attributes,
    children,
  );
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
  return parent;
}

const FOCUSABLE = "a[href], button";

/**
 * As `fill`, for content that is drawn again while in use: if nothing changed it is left alone,
 * and otherwise the keyboard's focus goes to the control that took the focused one's place.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function refill(parent, ...children) {
  const fresh = fill(h("div"), ...children);
  const [old, next] = [[...parent.childNodes], [...fresh.childNodes]];
  if (old.length === next.length && old.every((node, at) => node.isEqualNode(next[at]))) return;
  const focused = [...parent.querySelectorAll(FOCUSABLE)].findIndex((control) => control === document.activeElement);
  parent.replaceChildren(...next);
  const successor = parent.querySelectorAll(FOCUSABLE)[focused];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * A fold whose body is built when it is first opened.
 * @param {string} className
 * @param {Child[]} summary
 * @param {() => Child[]} body
 */
export function fold(className, summary, body) {
  const details = h("details", className, h("summary", {}, ...summary));
  details.addEventListener("toggle", () => details.append(h("div", "fold-body", ...body())), { once: true });
  return details;
}

/**
 * Buttons of which one is pressed.
 * @param {string} label
 * @param {Record<string, string>} choices each value's caption
 * @param {(value: string) => unknown} choose
 */
export function switcher(label, choices, choose) {
  const buttons = Object.entries(choices).map(([value, caption]) =>
    h("button", { type: "button", value, click: () => select(value) }, caption),
  );
  /** @param {string} value */
  function select(value) {
    buttons.forEach((button) => (button.ariaPressed = String(button.value === value)));
    return choose(value);
  }
  return { element: h("div", { class: "switcher", role: "group", "aria-label": label }, ...buttons), select };
}

/**
 * A bar of shares of a whole, drawn as SVG because the page allows no inline style.
 * @param {[className: string, value: number][]} shares
 * @param {number} whole
 */
export function bar(shares, whole) {
  let used = 0;
  const rectangles = shares.map(([className, value]) => {
    used += value;
    return svg("rect", { class: className, x: used - value, width: value, height: 1 });
  });
  const viewBox = `0 0 ${Math.max(whole, used, 1)} 1`;
  return svg("svg", { class: "bar", viewBox, preserveAspectRatio: "none", "aria-hidden": "true" }, ...rectangles);
}

/**
 * Captioned figures. A pair without a value is left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  const shown = pairs.filter(([, value]) => value);
  return h("dl", "facts", ...shown.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}
