// A stack as the report shortens it, which opens to show every frame.

import type { Stacked } from "../data/report";
import { sourceOf } from "../data/stacks";
import { Child, h, refill } from "../ui/dom";

const LEFT_OUT = "...";

/** For a stack that the report does not shorten. */
const LAST_FRAMES = 12;

/** The report shortens a stack for a terminal. This fills its last gap up to `width` characters. */
function widened(names: string[], stack: string[], width: number): string[] {
    const gap = names.lastIndexOf(LEFT_OUT);
    let first = stack.length - (names.length - gap - 1);
    const before = stack.lastIndexOf(names[gap - 1], first - 1);
    if (gap < 1 || before < 0 || stack[first] !== names[gap + 1]) return names;
    let room = width - names.join(" > ").length;
    while (first - 1 > before && stack[first - 1] !== stack[first]) {
        room -= `${stack[first - 1]} > `.length;
        if (room < 0) break;
        first--;
    }
    return [...names.slice(0, first - 1 > before ? gap + 1 : gap), ...stack.slice(first)];
}

export function stackLine({ stack, lines, place }: Stacked, width = 0): Child {
    if (!stack?.length) return null;
    const frame = (name: string, at = stack.lastIndexOf(name)): Child => {
        const source = sourceOf(lines?.[at] ?? {});
        return h("span", "frame", name, source && h("span", "source", ` ${source}`));
    };
    const joined = (parts: Child[]) => parts.map((part, i) => [i > 0 && " › ", part]);
    const title = `Show all ${stack.length} frames`;
    const onclick = () => refill(line, joined(stack.map(frame)));
    const more = () => h("button", { class: "more", title, "aria-label": title, onclick }, "…");
    const last = stack.length > LAST_FRAMES ? [LEFT_OUT, ...stack.slice(-LAST_FRAMES)] : stack;
    const names = place ? widened(place.split(" > "), stack, width) : last;
    const line: HTMLElement = h(
        "code",
        "stack",
        joined(names.map((name) => (name === LEFT_OUT ? more() : frame(name)))),
    );
    return line;
}
