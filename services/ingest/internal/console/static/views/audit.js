// Which token changed or operated what.

import { listAudit } from "../api.js";
import { links } from "../links.js";
import { Pager } from "../pager.js";
import { empty, heading, relative, table, text } from "../parts.js";

const columns = [
  { label: "Call", kind: "lead", cell: (e) => text(`${e.method} ${e.path}`, "clamp") },
  { label: "Token", cell: (e) => text(e.token) },
  { label: "When", cell: (e) => relative(e.at) },
  { label: "Detail", kind: "prose", cell: (e) => text(e.detail ?? "", "clamp") },
];

export function auditView(_, { refresh }) {
  const pager = new Pager(refresh);
  return {
    title: "Audit log", section: "system", every: 10_000,
    load: (signal) => pager.load((after) => listAudit({ after }, signal)),
    render: (page) => [
      heading({ trail: [["System", links.system()]], title: "Audit log" }),
      page && [page.entries.length > 0 ? table("audit", columns, page.entries, (e) => e.at + e.path) : empty("No entries", "Each call that configures or operates something has one."),
        pager.render(page)],
    ],
  };
}
