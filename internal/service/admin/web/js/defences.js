// @ts-check
// The defences' names, and the colours of those that spare the database.

import { t } from "./language.js";

/** @type {Record<string, [name: string, tone?: Tone]>} */
const DEFENCES = {
  lease: [t("Leases"), "teal"],
  early_refresh: [t("Early refresh"), "blue"],
  stale: [t("Stale serving"), "green"],
  gate: [t("Gate"), "violet"],
  budget: [t("Load budget"), "rose"],
  outage: [t("Outage"), "slate"],
  jitter: [t("Jitter")],
  veto: [t("State left alone")],
  fleet: [t("Fleet leases")],
  replica: [t("Copies")],
  shared_read: [t("Shared reads")],
  unlink: [t("DEL as UNLINK")],
  scan_keys: [t("KEYS as SCAN")],
  delete_again: [t("Raced refills")],
};

/** @param {string} id */
export const defenceName = (id) => DEFENCES[id]?.[0] ?? id;

/** @param {string} id */
export const defenceTone = (id) => DEFENCES[id]?.[1] ?? "slate";
