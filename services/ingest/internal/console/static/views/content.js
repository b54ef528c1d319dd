// What a message carries: its headers, and its payload as JSON, as text or as bytes.

import { h } from "../dom.js";
import { bytes, visible } from "../format.js";
import { button, facts, json, text } from "../parts.js";

// Only the start of a payload that is not JSON is shown, and the whole can be saved.
const shownText = 4096;
const shownBytes = 256;

const decode = (base64) => Uint8Array.from(atob(base64), (c) => c.charCodeAt(0));

/** Decodes no more than the first n bytes, since a list is drawn again every few seconds. */
const startOf = (base64, n) => decode(base64.slice(0, Math.ceil(n / 3) * 4)).slice(0, n);

const sizeOf = (base64) => (base64.length / 4) * 3 - (base64.slice(-2).match(/=/g)?.length ?? 0);

const hex = (data) => Array.from(data, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** Saves the bytes under a type that no browser runs, whatever their own is. */
function save(base64) {
  const href = URL.createObjectURL(new Blob([decode(base64)], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: "payload.bin" }).click();
  URL.revokeObjectURL(href);
}

function raw({ payload_base64: base64, content_type: type }) {
  const readable = /^text\/|^[^;]*[/+](json|xml)\s*(;|$)/i.test(type);
  const [size, start] = [sizeOf(base64), startOf(base64, readable ? shownText : shownBytes)];
  if (size === 0) return h("p.soft", null, "The payload is empty.");
  return [
    h("pre", null, readable ? visible(new TextDecoder().decode(start)) : hex(start), size > start.length && " …"),
    h("div.save", null, button(`Save the payload (${bytes(size)})`, () => save(base64))),
  ];
}

export const content = (m) => [
  (m.content_type || m.headers) && facts(
    ["Content-Type", m.content_type && text(m.content_type)],
    ...Object.entries(m.headers ?? {}).map(([name, value]) => [name, text(value)])),
  m.payload_base64 === undefined ? json(m.payload) : raw(m),
];
