// The deployment: its store, whether that is durable, and who owns each shard.

import { getStatus } from "../api.js";
import { h } from "../dom.js";
import { amount, bytes, capital, count } from "../format.js";
import { links } from "../links.js";
import { badge, card, facts, heading, table, text } from "../parts.js";

const fsyncs = {
  confirmed: ["good", "NATS writes to disk before it answers, so what was accepted survives a power cut."],
  unconfirmed: ["warn", "Sluice cannot see whether NATS has sync_interval: always. Without it, a power cut can lose what was accepted."],
  off: ["bad", "NATS answers before it writes to disk, so a power cut can lose what was accepted. Set sync_interval: always."],
};

const services = ["bundler", "dispatcher", "escalator"];

const store = ({ bytes: used, limit_bytes: limit, main_lag_bytes: lag, ...room }) => card("Store", null,
  h("p.reading", null, h("strong", null, bytes(used)), h("span", null, `of ${bytes(limit)}`)),
  h("progress", { value: used, max: limit || 1, "aria-label": "Store in use" }),
  facts(
    ["In use", limit > 0 && `${amount(Math.round((1000 * used) / limit) / 10)}%`],
    ["Held for the bundler", bytes(lag)],
    ["Backlog in the store", `${bytes(room.backlog_bytes)} of ${bytes(room.capacity_bytes)}`],
    ["Backlog in memory", room.memory_limit_bytes > 0 && `${bytes(room.memory_bytes)} of ${bytes(room.memory_limit_bytes)}`]));

function durability({ fsync }) {
  const [tone, meaning] = fsyncs[fsync] ?? fsyncs.unconfirmed;
  return card("Fsync", badge(capital(fsync), tone), h("p.soft", null, meaning));
}

const deployment = (status) => card("Deployment", null, facts(
  ["Version", status.version], ["Namespace", status.namespace], ["Routes", count(status.routes)], ["Policies", count(status.policies)]));

function owners(status) {
  const owner = (service, shard) => (status.owners[service]?.[shard] ? text(status.owners[service][shard]) : badge("No owner", "bad"));
  const columns = [
    { label: "Shard", kind: "lead", cell: (shard) => `Shard ${shard}` },
    ...services.map((service) => ({ label: capital(service), kind: "prose", cell: (shard) => owner(service, shard) })),
  ];
  return table("owners", columns, [...Array(status.shards).keys()], String);
}

export function systemView() {
  return {
    title: "System", section: "system", every: 5000, load: getStatus,
    render: (status) => [
      heading({ title: "System", actions: h("a", { href: links.audit() }, "Audit log") }),
      status && [h("div.grid", null, store(status.store), durability(status), deployment(status)), h("h2", null, "Shard owners"), owners(status)],
    ],
  };
}
