// Reads a time as a person types it or as a page shows it, in the browser's zone.

const HOUR_MS = 3_600_000;

const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

const ISO_DATE = String.raw`(?<year>\d{4})-(?<month>\d\d?)-(?<day>\d\d?)`;
const SHOWN_DATE = String.raw`(?<dayOf>\d\d?) (?<name>[a-z]{3})[a-z]* (?<yearOf>\d{4})`;
const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:\.\d+)?)?`;
const ZONE = String.raw`(?<zone>[a-z]{1,5}(?:[+−-][\d:]+)?)`;
const TIME = new RegExp(`^(?:${ISO_DATE}|${SHOWN_DATE})?[t, ]*(?:${CLOCK} ?)?${ZONE}?$`);

/**
 * In minutes ahead of UTC. Null for the browser's own zone, and NaN for one that cannot be known.
 * @param {string | undefined} zone
 * @param {Date} near
 */
function offsetOf(zone, near) {
  const [whole, sign, hours = 0, minutes = 0] =
    /^(?:z|utc|gmt)(?:([+−-])(\d\d?)(?::(\d\d))?)?$/.exec(zone ?? "") ?? [];
  if (whole) return (sign === "+" ? 1 : -1) * (Number(hours) * 60 + Number(minutes));
  if (!zone) return null;
  // When clocks go back, an hour comes twice, under two names.
  const named = [near, new Date(near.getTime() + HOUR_MS)].find((it) =>
    it.toLocaleTimeString("en-GB", { timeZoneName: "short" }).toLowerCase().endsWith(` ${zone}`),
  );
  return named ? -named.getTimezoneOffset() : Number.NaN;
}

/**
 * The same time with its offset, so that a link means the same to everyone. Anything else, such
 * as an age, is left for the API to read or refuse.
 * @param {string} text
 * @param {boolean} isEnd whether it is the last moment of the day, minute or second that is named
 */
export function withOffset(text, isEnd) {
  const it = TIME.exec(text.toLowerCase().replace(/\s+/g, " "))?.groups;
  if (!it || !(it.year || it.yearOf || it.hour)) return text;
  const today = new Date();
  const year = Number(it.year ?? it.yearOf ?? today.getFullYear());
  const month = it.name ? MONTHS.indexOf(it.name) : Number(it.month ?? today.getMonth() + 1) - 1;
  const day = Number(it.day ?? it.dayOf ?? today.getDate());
  const [hour, minute, second] = [it.hour, it.minute, it.second].map((field, index) =>
    Number(field ?? (isEnd ? [23, 59, 59][index] : 0)),
  );
  const local = new Date(year, month, day, hour, minute, second);
  const offset = offsetOf(it.zone, local) ?? -local.getTimezoneOffset();
  if (Number.isNaN(offset)) return text;
  const two = (/** @type {number} */ number) => String(Math.floor(number)).padStart(2, "0");
  const zone = `${offset < 0 ? "-" : "+"}${two(Math.abs(offset) / 60)}:${two(Math.abs(offset) % 60)}`;
  const clock = `${[hour, minute, second].map(two).join(":")}${isEnd ? ".999" : ""}`;
  return `${year}-${two(month + 1)}-${two(day)}T${clock}${zone}`;
}
