// The bar at the top, the list of keys that it opens, and the line at the bottom.

import { button, facts, icon, iconButton } from "./controls";
import { Child, h } from "./dom";
import { toggleTheme } from "./theme";

const KEYS: [string[], string][] = [
    [["W", "S"], "Zoom in and out. So do pinching, and Ctrl with the wheel"],
    [["A", "D"], "Pan. So do dragging, and scrolling sideways"],
    [["Shift", "drag"], "Select a range. So does dragging on the ruler"],
    [["R"], "Select what is in view, or the chosen item's time"],
    [["F"], "Zoom to the chosen item, or to the selection"],
    [["0"], "Show the whole recording"],
    [["←", "→", "↑", "↓"], "In the timeline, choose an item. In a call tree, move and open"],
    [["G"], "Go from a wait to its waker"],
    [["1", "2", "3"], "Flame graph, call tree, inverted tree"],
    [["/"], "Search for a function"],
    [["Esc"], "Close the details, then clear the selection"],
];

export function showKeys(): void {
    const rows = KEYS.map(([keys, what]) =>
        h(
            "tr",
            "",
            h(
                "th",
                "",
                keys.map((key) => h("kbd", "", key)),
            ),
            h("td", "", what),
        ),
    );
    const dialog: HTMLDialogElement = h(
        "dialog",
        { class: "card help", "aria-label": "Keys", onclose: () => dialog.remove() },
        h("h2", "", "Keys and gestures"),
        h("table", "", rows),
        button("Close", () => dialog.close()),
    );
    document.body.append(dialog);
    dialog.showModal();
}

export function header(title: Child, about: [string, Child][]): HTMLElement {
    return h(
        "header",
        "top",
        h("span", "brand", icon("logo"), "Rearview"),
        h("span", "subject", title),
        facts(about, "about"),
        iconButton("keys", "Keys and gestures", showKeys),
        iconButton("theme", "Light or dark", toggleTheme),
    );
}

/** For a reader who was sent the page. */
export function footer(machine: (string | false | null)[] = []): HTMLElement {
    const about =
        "Made by Rearview, a flight recorder for Linux programs. " +
        "All the data is in this file, which makes no network request.";
    return h("footer", "source", h("span", "", about), machine.filter(Boolean).join(" · "));
}
