// What the reader is looking at. It is mirrored in the URL, so links and Back work.

import { fit, Range } from "./data/range";

export interface ViewState {
    /** An index in the list of spikes, or -1 for the whole recording. */
    spike: number;
    view: Range;
    selection: Range | null;
    /** The row and index of the item whose details are shown, or nothing. */
    item: number[];
    /** "involved" or "all". */
    scope: string;
    filter: string;
    /** These four list threads by id. The profile is of those that are chosen, if any are. */
    pinned: number[];
    chosen: number[];
    toggled: number[];
    deep: number[];
    tab: string;
    measure: string;
    search: string;
    /** What the profile is compared with. */
    baseline: Range | "rest" | null;
}

type Value = ViewState[keyof ViewState];
type Listener = (changed: Set<keyof ViewState>) => void;

/** A gesture or typing makes one entry in the history, once it has paused this long. */
const SETTLE_MS = 250;

function encode(value: Value): string {
    if (value === null) return "";
    if (Array.isArray(value)) return value.join(".");
    return typeof value === "object" ? `${value.start}-${value.end}` : String(value);
}

function decodeRange(text: string): Range | null {
    const [start, end] = text.split("-").map(Number);
    return /^\d{1,16}-\d{1,16}$/.test(text) && start < end ? { start, end } : null;
}

function decode(key: keyof ViewState, text: string, usual: Value): Value {
    if (key === "view") return decodeRange(text) ?? usual;
    if (key === "baseline" && text === "rest") return text;
    if (key === "selection" || key === "baseline") return decodeRange(text);
    return Array.isArray(usual) ? (text.match(/\d+/g) ?? []).map(Number) : text;
}

export function urlParameters(): URLSearchParams {
    return new URLSearchParams(location.hash.slice(1));
}

export class Store {
    now: ViewState;
    private readonly listeners: Listener[] = [];
    private timer = 0;

    /** `opening` gives the state in which a spike opens. The URL holds only what differs. */
    constructor(
        private readonly opening: (spike?: number) => ViewState,
        private readonly whole: Range,
        signal: AbortSignal,
    ) {
        this.now = this.fromUrl();
        signal.addEventListener("abort", () => clearTimeout(this.timer));
        const restore = () => {
            clearTimeout(this.timer);
            this.apply(this.fromUrl());
        };
        addEventListener("popstate", restore, { signal });
    }

    /** Calls `listener` whenever one of those fields has changed. */
    watch(keys: (keyof ViewState)[], listener: () => void): void {
        this.listeners.push((changed) => keys.some((key) => changed.has(key)) && listener());
    }

    set(change: Partial<ViewState>): void {
        this.toUrl();
        this.apply(change);
        this.toUrl();
    }

    /** The same, for a step of a gesture. */
    slide(change: Partial<ViewState>): void {
        this.apply(change);
        clearTimeout(this.timer);
        this.timer = setTimeout(() => this.toUrl(), SETTLE_MS);
    }

    openSpike(spike: number): void {
        const { pinned, tab } = this.now;
        this.set({ ...this.opening(spike), pinned, tab });
    }

    toggle(key: "pinned" | "chosen" | "toggled" | "deep", id: number): void {
        const ids = this.now[key];
        this.set({ [key]: ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id] });
    }

    private apply(change: Partial<ViewState>): void {
        const next = { ...this.now, ...change };
        const keys = Object.keys(change) as (keyof ViewState)[];
        const changed = new Set(keys.filter((key) => encode(next[key]) !== encode(this.now[key])));
        this.now = next;
        for (const listener of this.listeners) listener(changed);
    }

    private fromUrl(): ViewState {
        const given = urlParameters();
        const state = this.opening(given.has("spike") ? Number(given.get("spike")) : undefined);
        for (const key of Object.keys(state) as (keyof ViewState)[]) {
            const text = given.get(key);
            if (text !== null && key !== "spike")
                Object.assign(state, { [key]: decode(key, text, state[key]) });
        }
        return { ...state, view: fit(state.view, this.whole) };
    }

    private toUrl(): void {
        clearTimeout(this.timer);
        const usual = { ...this.opening(this.now.spike), spike: this.opening().spike };
        const parameters = urlParameters();
        for (const key of Object.keys(usual) as (keyof ViewState)[]) {
            const text = encode(this.now[key]);
            if (text === encode(usual[key])) parameters.delete(key);
            else parameters.set(key, text);
        }
        if (String(parameters) !== String(urlParameters()))
            history.pushState(null, "", `#${parameters}`);
    }
}
