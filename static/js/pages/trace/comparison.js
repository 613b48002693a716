/** The address of a comparison that is opened from this trace, which is its A. */
import { withPins } from "heatmap/lib/pins.js";

/**
 * It keeps the pins, and is about the token that the visitor selected, if any.
 * @param {string} address
 * @param {number} [token] The token under study, where a view is about one even with none selected.
 */
export function comparisonFrom(address, token) {
  const [url, here] = [new URL(withPins(address)), new URLSearchParams(location.search)];
  const studied = token ?? here.get("token");
  if (studied !== null) url.searchParams.set("studied", String(studied));
  const versus = here.get("versus");
  if (token !== undefined && versus) url.searchParams.set("versus", versus);
  return url.href;
}
