/**
 * The gap between a clean run and a corrupted one, which Patching and Circuit both try to close.
 *
 * @typedef {{ clean: number, corrupted: number }} Gap The measure on each run, in nats.
 */

// In nats. A share of a smaller gap would mostly show noise.
const LEAST_GAP = 0.1;

/** @param {Gap} gap */
export const barelyDiffers = ({ clean, corrupted }) => Math.abs(clean - corrupted) < LEAST_GAP;

/**
 * The share of the gap that is closed where the measure has this value.
 * @param {Gap} gap
 * @param {number} value
 */
export const shareOfGap = ({ clean, corrupted }, value) => (value - corrupted) / (clean - corrupted);
