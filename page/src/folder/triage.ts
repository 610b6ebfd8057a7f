// What `report --json` gives for several snapshots. docs/reference/formats.md describes it.

import type { Wide } from "../data/blocks";
import type { Stacked, Values } from "../data/report";

export interface Snapshot {
    file: string;
    name: string;
    kind: string;
    unix_ns: Wide;
    dur_ns: number;
    summary: string;
    labels: Values;
}

export interface Group extends Stacked {
    kind: string;
    deadlock?: boolean;
    summary: string;
    count: number;
    longest_ns: number;
    /** The longest first. */
    spikes: Snapshot[];
}

export interface Triage {
    snapshots: number;
    cause_groups: Group[];
    without_trigger: string[];
    /** Their names are left out, since they are not recordings. */
    skipped: unknown[];
}

/** Gives the link to a file's page, if it has one. */
export type Linker = (file: string) => string | undefined;

const MARKS = 5;

/** The classes that give a group its colour and shape. The smaller groups share the last. */
export function markOf(group: number): string {
    return `mark mark-${Math.min(group, MARKS)}`;
}
