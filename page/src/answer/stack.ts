// A stack as the report shortens it, which opens to show every frame.

import type { Stacked } from "../data/report";
import { sourceOf } from "../data/stacks";
import { Child, h, refill } from "../ui/dom";

const LEFT_OUT = "...";

/** For a stack that the report does not shorten. */
const LAST_FRAMES = 12;

export function stackLine({ stack, lines, place }: Stacked): Child {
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
    const names = place ? place.split(" > ") : last;
    const line: HTMLElement = h(
        "code",
        "stack",
        joined(names.map((name) => (name === LEFT_OUT ? more() : frame(name)))),
    );
    return line;
}
