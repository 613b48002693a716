/**
 * Saving a figure as SVG or PNG. It is laid out off screen, in the light theme, and then traced.
 *
 * @import { Scale } from "heatmap/lib/scales.js"
 *
 * @typedef {object} Figure One panel as it is shown, for export.
 * @property {string} title
 * @property {string} [name] A few words for the list of panels. Left out, the title's first clause.
 * @property {Element[]} pictures To be copied and stacked top to bottom.
 * @property {Scale} [scale]
 *
 * @typedef {object} Sheet What a file holds beside its panels.
 * @property {string} name With no extension.
 * @property {[label: string, text: string][]} prompts Left out where a panel shows the prompt's tokens.
 * @property {string[]} captions
 *
 * @typedef {{ format: "svg" | "png", pixels: number, millimetres: number | null }} Output
 *   `pixels` is the width to lay out in, and `millimetres` the width to print at.
 */
import { legend } from "heatmap/components/legend.js";
import { html, svg } from "heatmap/lib/dom.js";
import { Refusal } from "heatmap/lib/http.js";
import { printable } from "heatmap/lib/tokens.js";
import { vectorize } from "heatmap/lib/vector.js";

const PNG_SCALE = 3;
// Safari draws nothing on a larger canvas.
const MOST_PIXELS = 16_000_000;
// All that XML cannot hold, once control characters are spelled out.
const NOT_XML = /[\p{Cs}\uFFFE\uFFFF]/gu;

/**
 * @param {Figure[]} figures
 * @param {Sheet} sheet
 * @param {Output} output
 */
export async function downloadFigure(figures, sheet, { format, pixels, millimetres }) {
  if (!figures.length) throw new Refusal("The view shows nothing to save yet.");
  const picture = await trace(figures, sheet, pixels);
  picture.prepend(svg("title", {}, asText(figures[0].title)), svg("style", {}, await fontFaces(picture)));
  if (millimetres && format === "svg") {
    const { width, height } = picture.viewBox.baseVal;
    picture.setAttribute("width", `${millimetres}mm`);
    picture.setAttribute("height", `${((millimetres * height) / width).toFixed(2)}mm`);
  }
  const vector = new Blob([new XMLSerializer().serializeToString(picture)], { type: "image/svg+xml" });
  const href = URL.createObjectURL(format === "svg" ? vector : await rasterize(vector));
  const stem = sheet.name
    .toLowerCase()
    .match(/[\p{L}\p{M}\p{N}]+/gu)
    ?.join("-");
  html("a", { href, download: `${stem}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} text */
function asText(text) {
  return printable(text.replace(NOT_XML, "\uFFFD"));
}

/**
 * @param {Figure[]} figures
 * @param {Sheet} sheet
 * @param {number} pixels
 */
async function trace(figures, { prompts, captions }, pixels) {
  const stage = html(
    "div",
    { class: "figure-stage theme-light stack", inert: true },
    figures.flatMap(({ title, scale, pictures }) => [
      html("h2", {}, title),
      scale && legend(scale),
      ...pictures.map((picture) => picture.cloneNode(true)),
    ]),
    html(
      "div",
      { class: "hint" },
      captions.map((caption) => html("p", {}, caption)),
    ),
  );
  if (!stage.querySelector(".token.is-prompt")) stage.firstElementChild?.after(promptList(prompts));
  for (const marker of stage.querySelectorAll(".line-end"))
    marker.replaceWith(html("bdi", { class: "line-mark" }, "↵"));
  const texts = document.createTreeWalker(stage, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) texts.currentNode.nodeValue = asText(texts.currentNode.nodeValue ?? "");
  document.body.append(stage);
  try {
    stage.style.width = `${pixels}px`;
    await document.fonts.ready;
    // What cannot be drawn narrower widens the sheet, which is then printed smaller.
    const { left } = stage.children[0].getBoundingClientRect();
    const edges = [...stage.querySelectorAll("svg, table")].map((part) => part.getBoundingClientRect().right);
    stage.style.width = `${Math.ceil(Math.max(pixels, Math.max(...edges) - left))}px`;
    return vectorize(stage);
  } finally {
    stage.remove();
  }
}

/** @param {Sheet["prompts"]} prompts */
function promptList(prompts) {
  const rows = prompts.flatMap(([label, text]) => [html("dt", {}, label), html("dd", { dir: "auto" }, text)]);
  return html("dl", { class: "figure-prompts" }, rows);
}

/**
 * Rules that embed the fonts that a picture uses, so that it looks the same anywhere.
 * @param {SVGSVGElement} picture
 */
async function fontFaces(picture) {
  const families = [...picture.querySelectorAll("[font-family]")]
    .map((text) => text.getAttribute("font-family"))
    .join();
  const rules = [...document.styleSheets]
    .flatMap((sheet) => [...sheet.cssRules])
    .filter((rule) => rule instanceof CSSFontFaceRule)
    .filter((rule) => families.includes(rule.style.getPropertyValue("font-family")));
  return (await Promise.all(rules.map(embedded))).join("\n");
}

/**
 * A font that cannot be fetched is left out, and a fallback takes its place.
 * @param {CSSFontFaceRule} rule
 */
async function embedded({ cssText, parentStyleSheet }) {
  const address = cssText.match(/url\("(.+?)"\)/)?.[1] ?? "";
  if (address.startsWith("data:")) return cssText;
  const response = await fetch(new URL(address, parentStyleSheet?.href ?? location.href)).catch(() => null);
  if (!response?.ok) return "";
  const bytes = Array.from(new Uint8Array(await response.arrayBuffer()), (byte) => String.fromCharCode(byte));
  return cssText.replace(address, `data:font/woff2;base64,${btoa(bytes.join(""))}`);
}

/**
 * @param {Blob} vector
 * @returns {Promise<Blob>}
 */
async function rasterize(vector) {
  const image = html("img", { src: URL.createObjectURL(vector) });
  await image.decode();
  const scale = Math.min(PNG_SCALE, Math.sqrt(MOST_PIXELS / (image.width * image.height)));
  const canvas = html("canvas", {
    width: Math.floor(image.width * scale),
    height: Math.floor(image.height * scale),
  });
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  const png = await new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
  if (!png) throw new Refusal("This figure is too large for a PNG. Save it as SVG.");
  return png;
}
