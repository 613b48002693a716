/** Putting the page's own words into sentences. */

/** @param {string} text */
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/**
 * Such as "top-k, top-p and min-p".
 * @param {string[]} names
 */
export const joinedWithAnd = (names) => new Intl.ListFormat("en-GB").format(names);
