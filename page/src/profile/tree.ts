// A tree of stacks. A node's children are found only when they are asked for.

import { Label, sourceOf } from "../data/stacks";

export interface Entry {
    path: Label[];
    cost: number;
    /** Its cost in the range that is compared with, scaled to the same length. */
    baseline: number;
}

export class Node {
    total = 0;
    self = 0;
    baseline = 0;
    readonly depth: number;
    private readonly entries: Entry[] = [];
    private found?: Node[];

    /** In an inverted tree, the root's children are the stacks' leaves. */
    private constructor(
        readonly label: Label,
        readonly isInverted: boolean,
        readonly parent?: Node,
    ) {
        this.depth = parent ? parent.depth + 1 : 0;
    }

    static root(entries: Entry[], isInverted: boolean): Node {
        const root = new Node({ name: "All", module: "", functionId: -4 }, isInverted);
        for (const entry of entries) root.add(entry);
        return root;
    }

    /** The largest first. */
    get children(): Node[] {
        if (this.found) return this.found;
        const nodes = new Map<number, Node>();
        for (const entry of this.entries) {
            const label = this.frameOf(entry, this.depth);
            if (!label) continue;
            const node = nodes.get(label.functionId) ?? new Node(label, this.isInverted, this);
            nodes.set(label.functionId, node);
            node.add(entry);
        }
        this.found = [...nodes.values()].sort(
            (a, b) => b.total - a.total || b.baseline - a.baseline,
        );
        return this.found;
    }

    get hasChildren(): boolean {
        return this.entries.some((entry) => entry.path.length > this.depth);
    }

    /** The lines of the function that its cost is at, the largest first. */
    sourceLines(): [string, number][] {
        const costs = new Map<string, number>();
        for (const entry of this.entries) {
            const source = sourceOf(this.frameOf(entry, this.depth - 1) ?? {});
            if (source) costs.set(source, (costs.get(source) ?? 0) + entry.cost);
        }
        return [...costs].sort((a, b) => b[1] - a[1]);
    }

    private frameOf({ path }: Entry, level: number): Label | undefined {
        return path[this.isInverted ? path.length - 1 - level : level];
    }

    private add(entry: Entry): void {
        this.entries.push(entry);
        this.total += entry.cost;
        this.baseline += entry.baseline;
        if (this.depth === (this.isInverted ? 1 : entry.path.length)) this.self += entry.cost;
    }
}

/** A tree, and how to show it. */
export interface Profile {
    root: Node;
    isCompared: boolean;
    isExact: boolean;
    format(cost: number): string;
    /** Whether a function is one that was searched for. It is absent if there is no search. */
    matches?: (label: Label) => boolean;
}

export function change({ total, baseline }: Node, profile: Profile): string {
    const size = Math.abs(total - baseline);
    return size < 0.5 ? "0" : `${total > baseline ? "+" : "−"}${profile.format(size)}`;
}
