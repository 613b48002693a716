/** Fills in `templates/traces/parts/qr_code.html`. */
import { find } from "heatmap/lib/dom.js";

// As `traces/web/assets.py` has it.
const LONGEST_PATH = 1000;

/**
 * @param {HTMLElement} holder
 * @param {string} path An address on this site, with its query.
 */
export function showQrCode(holder, path) {
  const fits = path.length <= LONGEST_PATH;
  const picture = find("img", holder);
  if (fits) picture.setAttribute("src", `/qr.svg?${new URLSearchParams({ path })}`);
  picture.hidden = !fits;
  find("[data-too-long]", holder).hidden = fits;
  find("[data-local]", holder).hidden = !["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
}
