// A call tree, or its inverse, as a table whose rows open and close.

import { clamp } from "../data/range";
import { icon } from "../ui/controls";
import { Child, h, refill, styled } from "../ui/dom";
import { count, percent } from "../ui/format";
import { onKeys } from "../ui/keys";
import { change, Node, Profile } from "./tree";

/** A node lists this many children at first, and as many more each time it is asked. */
const BATCH = 100;
const OPENED_ROWS = 40;
const DEEPEST_INDENT = 40;

export class CallTable {
    private readonly table = h("table", { role: "treegrid", "aria-label": "Functions" });
    readonly element = h("div", "call-table", this.table);
    private profile?: Profile;
    private current?: Node;
    private rows: Node[] = [];
    /** How many children each open node lists. */
    private listed = new Map<Node, number>();

    constructor(signal: AbortSignal) {
        const move = (by: number) => {
            const at = this.rows.indexOf(this.current as Node) + by;
            this.focus(this.rows[clamp(at, 0, this.rows.length - 1)]);
        };
        const isOpen = () => this.listed.has(this.current as Node);
        onKeys(this.table, signal, {
            arrowup: () => move(-1),
            arrowdown: () => move(1),
            home: () => move(-Infinity),
            end: () => move(Infinity),
            arrowright: () => (isOpen() ? move(1) : this.toggle(this.current)),
            arrowleft: () =>
                isOpen() ? this.toggle(this.current) : this.focus(this.current?.parent),
        });
    }

    /** A call tree opens along its heavy branches. */
    show(profile: Profile): void {
        const { root } = profile;
        this.profile = profile;
        this.current = root.children[0];
        this.listed = new Map([[root, BATCH]]);
        const heavy = root.isInverted ? [] : [...root.children];
        for (const node of heavy) {
            const isHeavy = node.total >= root.total / 10 && node.hasChildren;
            const isRepeat = node.label.functionId === node.parent?.label.functionId;
            if (!isHeavy || isRepeat || this.listed.size >= OPENED_ROWS) continue;
            this.listed.set(node, BATCH);
            heavy.push(...node.children.slice(0, 10));
        }
        this.draw();
    }

    private toggle(node?: Node): void {
        if (node && !this.listed.delete(node) && node.hasChildren) this.listed.set(node, BATCH);
        this.focus(node);
    }

    private focus(node?: Node): void {
        if (node?.parent) this.current = node;
        this.draw();
        this.table.querySelector<HTMLElement>("tr[tabindex='0']")?.focus();
    }

    private row(node: Node, profile: Profile): HTMLElement {
        const { label, hasChildren } = node;
        const name = h(
            "span",
            "function",
            h("span", hasChildren ? "opener" : "opener none", icon("chevron")),
            h("code", "", profile.matches?.(label) ? h("mark", "", label.name) : label.name),
            h(
                "span",
                "source",
                node.sourceLines()[0]?.[0] ?? label.module,
                label.inlined && " (inlined)",
            ),
        );
        const meter = styled(h("span", "meter running"), {
            width: `${(100 * node.total) / profile.root.total}%`,
        });
        const look = {
            tabindex: node === this.current ? 0 : -1,
            "aria-level": node.depth,
            "aria-expanded": hasChildren ? this.listed.has(node) : undefined,
            onclick: () => String(getSelection()) || this.toggle(node),
        };
        return h(
            "tr",
            look,
            h("td", "figure", profile.format(node.total)),
            h("td", "share", percent(node.total, profile.root.total), meter),
            h("td", "figure", node.self > 0 && profile.format(node.self)),
            profile.isCompared && h("td", "figure", profile.format(node.baseline)),
            profile.isCompared &&
                h(
                    "td",
                    `figure ${node.total > node.baseline ? "more" : "less"}`,
                    change(node, profile),
                ),
            h(
                "td",
                "",
                styled(name, { paddingLeft: `${14 * Math.min(node.depth - 1, DEEPEST_INDENT)}px` }),
            ),
        );
    }

    private draw(): void {
        const profile = this.profile as Profile;
        const titles = [
            "Total",
            "Share",
            "Self",
            ...(profile.isCompared ? ["Baseline", "Change"] : []),
        ];
        const list = (parent: Node): Child => {
            const limit = this.listed.get(parent) ?? 0;
            const children = limit ? parent.children : [];
            const rows = children.slice(0, limit).map((node) => {
                this.rows.push(node);
                return [this.row(node, profile), list(node)];
            });
            const onclick = () => {
                this.listed.set(parent, limit + BATCH);
                this.focus(children[limit]);
            };
            const more = h(
                "button",
                { class: "levels", onclick },
                `${count(children.length - limit)} more`,
            );
            return [
                rows,
                children.length > limit &&
                    h("tr", "", h("td", { colspan: titles.length }), h("td", "", more)),
            ];
        };
        this.rows = [];
        const last = profile.root.isInverted ? "Function, and beneath it its callers" : "Function";
        refill(
            this.table,
            h(
                "thead",
                "",
                h(
                    "tr",
                    "",
                    titles.map((title) => h("th", "figure", title)),
                    h("th", "", last),
                ),
            ),
            h("tbody", "", list(profile.root)),
        );
    }
}
