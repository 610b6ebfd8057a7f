// A flame graph, with callers above callees as in the timeline. A click zooms to a frame.

import { fitText, pointerIn, prepare } from "../ui/canvas";
import { facts } from "../ui/controls";
import { Child, h, watchSize } from "../ui/dom";
import { percent } from "../ui/format";
import { onKeys } from "../ui/keys";
import { Colour, mix, palette } from "../ui/theme";
import { hideTooltip, showTooltip } from "../ui/tooltip";
import { change, Node, Profile } from "./tree";

const LEVEL = 20;
const MOST_LEVELS = 400;
const LISTED_LINES = 4;

interface Box {
    node: Node;
    x: number;
    width: number;
}

/** Gives the fill, and the colour of the text on it. */
function coloursOf(node: Node, profile: Profile): [Colour, Colour] {
    const colours = palette();
    const { named } = colours;
    if (profile.matches)
        return profile.matches(node.label)
            ? [named.accent, named.surface]
            : [named["wait-fill"], named.faint];
    if (profile.isCompared) {
        const growth = (node.total - node.baseline) / Math.max(node.total, node.baseline);
        return [
            mix(named["wait-fill"], growth > 0 ? named.grew : named.shrank, Math.abs(growth)),
            named.text,
        ];
    }
    if (profile.isExact && node.parent) return [colours.exact(node.label), named.surface];
    return [colours.sampled(node.label), named.text];
}

function describeNode(node: Node, profile: Profile): Child {
    const amount = (cost: number) =>
        `${profile.format(cost)} (${percent(cost, profile.root.total)})`;
    const lines = node.sourceLines().slice(0, LISTED_LINES);
    return [
        h("h3", "", node.label.name),
        facts([
            ["Total", amount(node.total)],
            ["Self", node.self > 0 && amount(node.self)],
            ["Baseline", profile.isCompared && profile.format(node.baseline)],
            ["Change", profile.isCompared && change(node, profile)],
            ["Module", `${node.label.module}${node.label.inlined ? ", inlined" : ""}`],
            ...lines.map(([source, cost]): [string, Child] => [source, amount(cost)]),
        ]),
    ];
}

export class FlameGraph {
    private readonly canvas = h("canvas", {
        tabindex: 0,
        role: "img",
        "aria-label": "Flame graph. The arrow keys zoom. The call tree has the same as text.",
    });
    readonly element = h("div", "flame", this.canvas);
    private profile?: Profile;
    private zoomed?: Node;
    private boxes: Box[] = [];

    constructor(signal: AbortSignal) {
        const { canvas } = this;
        let width = 0;
        watchSize(this.element, signal, () => {
            if (width !== this.element.clientWidth) requestAnimationFrame(() => this.paint());
            width = this.element.clientWidth;
        });
        addEventListener("themechange", () => this.paint(), { signal });
        canvas.addEventListener("click", (event) => this.zoomTo(this.nodeAt(event)));
        canvas.addEventListener("pointerleave", hideTooltip);
        canvas.addEventListener("pointermove", (event) => {
            const node = this.nodeAt(event);
            canvas.style.cursor = node ? "pointer" : "";
            if (node && this.profile) showTooltip(event, describeNode(node, this.profile));
            else hideTooltip();
        });
        const sibling = (by: number) => {
            const siblings = this.zoomed?.parent?.children ?? [];
            return siblings[siblings.indexOf(this.zoomed as Node) + by];
        };
        onKeys(canvas, signal, {
            arrowup: () => this.zoomTo(this.zoomed?.parent),
            arrowdown: () => this.zoomTo(this.zoomed?.children[0]),
            arrowleft: () => this.zoomTo(sibling(-1)),
            arrowright: () => this.zoomTo(sibling(1)),
        });
    }

    show(profile: Profile): void {
        this.profile = profile;
        this.zoomed = profile.root;
        this.paint();
    }

    private zoomTo(node?: Node): void {
        if (node?.total) this.zoomed = node;
        this.paint();
    }

    private nodeAt(event: MouseEvent): Node | undefined {
        const { x, y } = pointerIn(this.canvas, event);
        const depth = Math.floor(y / LEVEL);
        return this.boxes.find(
            (box) => box.node.depth === depth && x >= box.x && x < box.x + box.width,
        )?.node;
    }

    /** Frames narrower than a pixel are left out, which bounds the work. */
    private place(zoomed: Node, width: number): Box[] {
        const boxes: Box[] = [{ node: zoomed, x: 0, width }];
        for (const box of boxes) {
            let { x } = box;
            for (const node of box.node.depth < MOST_LEVELS ? box.node.children : []) {
                const size = (node.total / zoomed.total) * width;
                if (size >= 1) boxes.push({ node, x, width: size });
                x += size;
            }
        }
        for (let node = zoomed.parent; node; node = node.parent)
            boxes.unshift({ node, x: 0, width });
        return boxes;
    }

    private paint(): void {
        const { profile, zoomed } = this;
        const width = this.element.clientWidth;
        if (!profile || !zoomed || !width) return;
        this.boxes = this.place(zoomed, width);
        const context = prepare(
            this.canvas,
            width,
            (this.boxes[this.boxes.length - 1].node.depth + 1) * LEVEL,
        );
        for (const { node, x, width: size } of this.boxes) {
            const [fill, ink] = coloursOf(node, profile);
            const y = node.depth * LEVEL;
            context.globalAlpha = node.depth < zoomed.depth ? 0.55 : 1;
            context.fillStyle = fill.css;
            context.fillRect(
                Math.round(x),
                y,
                Math.max(Math.round(x + size) - Math.round(x) - 1, 1),
                LEVEL - 1,
            );
            if (size < 26) continue;
            const figure = profile.isCompared ? change(node, profile) : profile.format(node.total);
            const hasFigure = size > 7 * node.label.name.length + 70;
            context.fillStyle = ink.css;
            fitText(context, node.label.name, x + 6, y + LEVEL / 2, size - 10);
            context.globalAlpha *= 0.75;
            if (hasFigure)
                context.fillText(
                    figure,
                    x + size - 7 - context.measureText(figure).width,
                    y + LEVEL / 2,
                );
        }
    }
}
