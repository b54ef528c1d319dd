// Numbers, sizes and times as a person reads them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const moment = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23", timeZoneName: "short",
});
const dayMoment = new Intl.DateTimeFormat(undefined, { weekday: "short", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export const count = (n) => whole.format(n);
export const counted = (n, noun, plural = `${noun}s`) => `${count(n)} ${n === 1 ? noun : plural}`;
export const amount = (n) => (n < 100 ? rough : whole).format(n);
export const rate = (n) => `${amount(n)}/s`;
export const dateTime = (time) => moment.format(new Date(time));
export const dayTime = (time) => dayMoment.format(new Date(time));
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${amount(n / 1024 ** power)} ${units[power]}`;
}

/** Gives the two largest units, as in "3h 05m". */
export function duration(seconds) {
  const s = Math.round(seconds);
  const [m, h, d] = [60, 3600, 86400].map((unit) => Math.floor(s / unit));
  const two = (n) => String(n).padStart(2, "0");
  if (d) return `${count(d)}d ${h % 24}h`;
  if (h) return `${h}h ${two(m % 60)}m`;
  return m ? `${m}m ${two(s % 60)}s` : `${s}s`;
}

/** Gives time on a ticket's clock. It has no days, which under a calendar would mislead. */
export function clockTime(seconds) {
  const minutes = Math.floor(Math.round(seconds) / 60);
  return minutes < 60 ? duration(seconds) : `${count(Math.floor(minutes / 60))}h ${String(minutes % 60).padStart(2, "0")}m`;
}

/** Spells out characters that cannot be seen, or that would turn the text around them. */
export function visible(text) {
  return text.replace(/(?![\t\n\r])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (c) => `‹U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}›`);
}
