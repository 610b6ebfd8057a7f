// Numbers and times as people read them.

import type { Wide } from "../data/blocks";
import type { Who } from "../data/report";

const UNITS: [number, string][] = [
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
    [1, "ns"],
];

function unitOf(ns: number): [number, string] {
    return UNITS.find(([size]) => Math.abs(ns) >= size * 0.9995) ?? [1, "ns"];
}

/** With three digits, as the reports have it. */
export function duration(ns: number): string {
    const [size, unit] = unitOf(ns);
    const value = Math.round(ns) / size;
    return `${Math.abs(value) >= 100 ? count(value) : Number(value.toPrecision(3))} ${unit}`;
}

/** A time in the recording, with enough digits to tell it from one that is `step` away. */
export function moment(ns: number, step: number): string {
    const [size, unit] = unitOf(Math.max(ns, step));
    const digits = Math.min(Math.max(Math.ceil(Math.log10(size / step) - 1e-9), 0), 9);
    return `${(ns / size).toFixed(digits)} ${unit}`;
}

export function count(value: number): string {
    return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function counted(value: number, noun: string): string {
    return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function percent(part: number, whole: number): string {
    const share = whole ? (100 * part) / whole : 0;
    if (share > 0 && share < 0.1) return "<0.1%";
    return `${share >= 10 || !share ? Math.round(share) : share.toFixed(1)}%`;
}

/** In UTC, so that everyone who is sent the page reads the same. */
export function wallTime(unixNs: Wide, laterNs = 0): string {
    const date = new Date((Number(unixNs) + laterNs) / 1e6);
    if (date.getUTCFullYear() < 1990) return ""; // The file has only the time since boot.
    return `${date.toISOString().slice(0, 23).replace("T", " ")} UTC`;
}

export function capitalized(text: string): string {
    return text.charAt(0).toUpperCase() + text.slice(1);
}

export function baseName(path: string): string {
    return path.slice(path.lastIndexOf("/") + 1);
}

export function threadName(who: Who): string {
    const id = who.tid || who.pid;
    return id ? `${who.thread || "thread"} (${id})` : (who.thread ?? "");
}

/** The least of 1, 2 or 5 times a power of ten that is at least `least`. */
export function roundStep(least: number): number {
    const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
    return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}
