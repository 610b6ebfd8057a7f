// Makes elements. Text only ever becomes text nodes, so a name from a recording is never markup.

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

function flatten(children: Child[]): (Node | string)[] {
    return children.flatMap((child) => (Array.isArray(child) ? flatten(child) : child || []));
}

function dress<T extends Element>(element: T, attributes: Attributes, children: Child[]): T {
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === "function") element.addEventListener(name.slice(2), value);
        else if (value !== undefined && value !== "") element.setAttribute(name, String(value));
    }
    element.append(...flatten(children));
    return element;
}

/** `look` is a list of classes, or attributes. One that is named onX listens for the event X. */
export function h<Tag extends keyof HTMLElementTagNameMap>(
    tag: Tag,
    look: string | Attributes = "",
    ...children: Child[]
): HTMLElementTagNameMap[Tag] {
    const attributes = typeof look === "string" ? { class: look } : look;
    return dress(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes, ...children: Child[]): SVGElement {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag) as SVGElement;
    return dress(element, attributes, children);
}

/** The content policy forbids style attributes, but not this. */
export function styled<T extends HTMLElement>(element: T, style: Partial<CSSStyleDeclaration>): T {
    Object.assign(element.style, style);
    return element;
}

/** Replaces the children. The focus stays with the element that has the same data-key. */
export function refill(parent: Element, ...children: Child[]): void {
    const focused = document.activeElement;
    const key = parent.contains(focused) && focused?.getAttribute("data-key");
    parent.replaceChildren(...flatten(children));
    if (!key) return;
    const heir = parent.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`);
    heir?.focus({ preventScroll: true });
}

/** Calls `resized` now and then, whenever the element has a new size. */
export function watchSize(element: Element, signal: AbortSignal, resized: () => void): void {
    const observer = new ResizeObserver(resized);
    observer.observe(element);
    signal.addEventListener("abort", () => observer.disconnect());
}
