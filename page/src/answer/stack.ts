// A stack on one line, which opens to show every frame.

import type { Stacked } from "../data/report";
import { sourceOf } from "../data/stacks";
import { Child, h } from "../ui/dom";

const SHOWN_FRAMES = 5;

/** The C library's frames above main or a thread's function. */
const STARTUP = /^(_start|__libc_start_(call_)?main|_*clone3?|start_thread|libc\.so.*)$/;

export function stackLine({ stack, lines }: Stacked, shown = SHOWN_FRAMES): Child {
    if (!stack?.length) return null;
    const frames = stack.map((name, i) => ({ name, source: sourceOf(lines?.[i] ?? {}) }));
    const own = frames.slice(Math.max(frames.findIndex(({ name }) => !STARTUP.test(name)), 0));
    const short = own.filter(({ name }, i) => name !== own[i - 1]?.name);
    const draw = (some: typeof frames) =>
        some.map(({ name, source }, i) => [
            i > 0 && h("span", "into", " › "),
            h("span", "frame", name, source && h("span", "source", ` ${source}`)),
        ]);
    const line = h("code", "stack", draw(short.slice(-shown)));
    if (short.length > shown) {
        const title = `Show all ${frames.length} frames`;
        const onclick = () => line.replaceChildren(h("span", "", draw(frames)));
        line.prepend(h("button", { class: "more", title, "aria-label": title, onclick }, "…"), " ");
    }
    return line;
}
