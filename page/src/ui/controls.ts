// The buttons and fields that all panels use.

import { Child, h, svg } from "./dom";

const ICONS = {
    logo: "M2 17h6l4-12 4 12h6",
    plus: "M12 6v12M6 12h12",
    minus: "M6 12h12",
    close: "M7 7l10 10M17 7L7 17",
    chevron: "M10 7l5 5-5 5",
    pin: "M9 4h6l-1 6 3 4H7l3-4zM12 14v6",
    theme: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 4v16M12 9l4-3.5M12 14l7-6M12 19l8-6.5",
    keys: "M3 7h18v11H3zM7 11h.01M12 11h.01M17 11h.01M8 14.5h8",
};

export function icon(name: keyof typeof ICONS): SVGElement {
    const look = { class: `icon ${name}`, viewBox: "0 0 24 24", "aria-hidden": true };
    return svg("svg", look, svg("path", { d: ICONS[name] }));
}

export function button(text: string, onclick: () => void, look = ""): HTMLButtonElement {
    return h("button", { class: `button ${look}`, "data-key": text, onclick }, text);
}

export function iconButton(name: keyof typeof ICONS, title: string, onclick: () => void) {
    const look = { class: "icon-button", title, "aria-label": title, "data-key": title, onclick };
    return h("button", look, icon(name));
}

/** A row of buttons of which one is pressed. Each choice is a value and its text. */
export function choices<T>(
    title: string,
    all: [T, Child][],
    current: T,
    choose: (value: T) => void,
): HTMLElement {
    const buttons = all.map(([value, text]) => {
        const look = { "aria-pressed": value === current, "data-key": `${title} ${value}` };
        return h("button", { ...look, onclick: () => choose(value) }, text);
    });
    return h("div", { class: "choices", role: "group", "aria-label": title }, buttons);
}

export function searchField(title: string, typed: (text: string) => void): HTMLInputElement {
    const look = { type: "search", placeholder: title, "aria-label": title, spellcheck: false };
    const field: HTMLInputElement = h("input", { ...look, oninput: () => typed(field.value) });
    return field;
}

/** A list of names and values. Those with no value are left out. */
export function facts(pairs: [string, Child][], look = "facts"): HTMLElement {
    const given = pairs.filter(([, value]) => value);
    const rows = given.map(([name, value]) => h("div", "", h("dt", "", name), h("dd", "", value)));
    return h("dl", look, rows);
}
