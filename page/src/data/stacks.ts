// The names of frames and slices, and the tree of stacks that are made of them.

export interface StoredLabel {
    name: string;
    module: string;
    kernel?: boolean;
    file?: string;
    line?: number;
    inlined?: boolean;
}

export interface Label extends StoredLabel {
    /** Labels that differ only in their source line have the same one. */
    functionId: number;
}

export const NO_STACK: Label = { name: "[no stack]", module: "", functionId: -1 };
export const BLOCKED: Label = { name: "[blocked]", module: "", functionId: -2 };
const SEVERAL: Label = { name: "[several]", module: "", functionId: -3 };

export class Stacks {
    readonly labels: Label[] = [SEVERAL];
    private readonly parents = [0];
    private readonly leaves = [0];
    private readonly isStartup = [false];
    private readonly paths = new Map<number, Label[]>();
    private readonly extended = new Map<number, number>();

    constructor(stored: StoredLabel[]) {
        const ids = new Map<string, number>();
        for (const label of stored) {
            const key = `${label.module}\0${label.name}`;
            if (!ids.has(key)) ids.set(key, ids.size);
            this.labels.push({ ...label, functionId: ids.get(key) as number });
        }
    }

    get count(): number {
        return this.parents.length;
    }

    add(parent: number, label: number, isStartup: boolean): number {
        this.parents.push(parent);
        this.leaves.push(label);
        return this.isStartup.push(isStartup) - 1;
    }

    /** The stack of a slice inside `parent`. */
    extend(parent: number, label: number): number {
        const key = parent * this.labels.length + label;
        let stack = this.extended.get(key);
        if (stack === undefined) this.extended.set(key, (stack = this.add(parent, label, false)));
        return stack;
    }

    /** The frames from the root, less the start-up code above main or a thread's function. */
    path(stack: number): Label[] {
        let path = this.paths.get(stack);
        if (path) return path;
        path = [];
        for (let at = stack; at && (at === stack || !this.isStartup[at]); at = this.parents[at])
            path.push(this.labels[this.leaves[at]]);
        this.paths.set(stack, path.reverse());
        return path;
    }
}

export function sourceOf(label: { file?: string; line?: number }): string {
    return label.file ? `${label.file.slice(label.file.lastIndexOf("/") + 1)}:${label.line}` : "";
}
