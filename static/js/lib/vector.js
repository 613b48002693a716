/**
 * Turning what the browser has laid out into SVG that needs no stylesheet.
 *
 * @import { Character, Phrase } from "heatmap/lib/phrases.js"
 */
import { svg } from "heatmap/lib/dom.js";
import { phrasesOf } from "heatmap/lib/phrases.js";

const GEOMETRY = ["x", "y", "width", "height", "rx", "cx", "cy", "r", "d", "transform"];
const FONT = ["fill", "font-family", "font-size", "font-weight", "text-decoration"];
const STROKE = [
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "stroke-linecap",
  "stroke-linejoin",
  "paint-order",
];
const DEFAULTS = new Set(["none", "normal", "butt", "miter", "start"]);
// From the middle of a line of text down to its baseline, in ems. Editors differ on `dominant-baseline`.
const BASELINE = 0.36;

/**
 * @param {HTMLElement} root In the document, and not hidden.
 * @returns {SVGSVGElement}
 */
export function vectorize(root) {
  const frame = root.getBoundingClientRect();
  const [width, height] = [Math.ceil(frame.width), Math.ceil(frame.height)];
  /** @type {SVGElement[]} */
  const shapes = [];
  /** @type {Character[][]} */
  const paragraphs = [[]];
  const graphemes = new Intl.Segmenter();

  /** @param {DOMRect} box */
  const place = (box) => new DOMRect(box.x - frame.x, box.y - frame.y, box.width, box.height);

  /** @param {Element} element */
  function visit(element) {
    const style = getComputedStyle(element);
    if (style.display === "none") return;
    const standsAlone = style.display !== "inline" || style.unicodeBidi === "isolate";
    if (standsAlone) paragraphs.push([]);
    if (element instanceof SVGSVGElement) {
      const { x, y } = place(element.getBoundingClientRect());
      shapes.push(
        svg("g", { transform: `translate(${round(x)} ${round(y)})` }, [...element.children].map(restyled)),
      );
      return;
    }
    shapes.push(
      ...[...element.getClientRects()].flatMap((box, line) => decorations(place(box), style, line === 0)),
    );
    for (const child of element.childNodes) {
      if (child instanceof Element) visit(child);
      else if (child instanceof Text) read(child, element, style.whiteSpace.startsWith("pre"));
    }
    if (standsAlone) paragraphs.push([]);
  }

  /**
   * Coloured text is placed at most a word at a time, so that it stays on its colours in a program that
   * lacks the font, while the letters of a word still join. Other text is placed line by line.
   * @param {Text} node
   * @param {Element} owner
   * @param {boolean} isByWord
   */
  function read(node, owner, isByWord) {
    const range = new Range();
    for (const { segment: text, index } of graphemes.segment(node.data)) {
      range.setStart(node, index);
      range.setEnd(node, index + text.length);
      // At a change of line or direction, a range also has an empty box on the other side of it.
      const box = [...range.getClientRects()].find(({ width }) => width) ?? range.getBoundingClientRect();
      paragraphs.at(-1)?.push({ text, box: place(box), owner, isByWord });
    }
  }

  visit(root);
  return svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "text-rendering": "geometricPrecision" },
    shapes,
    paragraphs.flatMap(phrasesOf).map(drawPhrase),
  );
}

/** @param {number} value */
function round(value) {
  return Number(value.toFixed(2));
}

/**
 * The background, outline and borders of one box of an element.
 * @param {DOMRect} box
 * @param {CSSStyleDeclaration} style
 * @param {boolean} isFirst
 */
function decorations(box, style, isFirst) {
  // A hairline parts one token from the next, as a shadow does on the page.
  const gap = style.display === "inline" ? 1 : 0;
  if (box.width <= gap) return [];
  const [x, y, width, height] = [box.x + gap, box.y, box.width - gap, box.height].map(round);
  const rect = { x, y, width, height, rx: Number.parseFloat(style.borderRadius) || null };
  /** @param {string} d @param {string} stroke @param {string} thickness */
  const line = (d, stroke, thickness) =>
    thickness !== "0px" && svg("path", { d, stroke, "stroke-width": Number.parseFloat(thickness) });
  return [
    style.backgroundColor !== "rgba(0, 0, 0, 0)" && svg("rect", { ...rect, fill: style.backgroundColor }),
    style.outlineStyle !== "none" &&
      svg("rect", {
        ...rect,
        fill: "none",
        stroke: style.outlineColor,
        "stroke-width": Number.parseFloat(style.outlineWidth),
        "stroke-dasharray": style.outlineStyle === "dashed" && "3 2",
      }),
    line(`M${x} ${y + height}h${width}`, style.borderBottomColor, style.borderBottomWidth),
    isFirst && line(`M${x} ${y}v${height}`, style.borderLeftColor, style.borderLeftWidth),
  ].filter((shape) => shape !== false);
}

/** @param {Phrase} phrase */
function drawPhrase({ characters, left, right, isRightToLeft }) {
  const [{ owner, box, isByWord }] = characters;
  const size = Number.parseFloat(getComputedStyle(owner).fontSize);
  /** @type {SVGElement[]} */
  const spans = [];
  characters.forEach(({ owner, text }, place) => {
    if (owner !== characters[place - 1]?.owner) {
      const style = getComputedStyle(owner);
      spans.push(svg("tspan", { ...attributesOf(style, FONT), fill: style.color }));
    }
    spans[spans.length - 1].textContent += text;
  });
  const position = {
    x: round(isRightToLeft ? right : left),
    y: round(box.top + box.height / 2 + size * BASELINE),
    direction: isRightToLeft && "rtl",
  };
  return svg("text", { ...position, textLength: isByWord && round(right - left) }, spans);
}

/**
 * A copy of a shape in a picture, with its styles as attributes.
 * @param {Element} shape
 */
function restyled(shape) {
  const style = getComputedStyle(shape);
  const isText = shape instanceof SVGTextElement;
  const attributes = {
    ...Object.fromEntries(GEOMETRY.map((name) => [name, shape.getAttribute(name)])),
    ...attributesOf(style, [
      ...(isText ? [...FONT, "text-anchor"] : []),
      ...(style.stroke === "none" ? [] : STROKE),
    ]),
    fill: style.fill === "rgba(0, 0, 0, 0)" ? "none" : style.fill,
    opacity: style.opacity !== "1" && style.opacity,
    dy: isText && `${BASELINE}em`,
  };
  return svg(/** @type {keyof SVGElementTagNameMap} */ (shape.tagName), attributes, shape.textContent);
}

/**
 * @param {CSSStyleDeclaration} style
 * @param {string[]} names
 */
function attributesOf(style, names) {
  const values = names.map((name) => [
    name,
    style.getPropertyValue(name === "text-decoration" ? "text-decoration-line" : name),
  ]);
  return Object.fromEntries(values.filter(([, value]) => !DEFAULTS.has(value)));
}
