// The one tooltip, which follows the pointer.

import { Child, h, refill } from "./dom";

const GAP = 14;
const tip = h("div", { class: "tooltip", role: "tooltip" });

export function showTooltip(event: MouseEvent, ...content: Child[]): void {
    refill(tip, content);
    if (!tip.isConnected) document.body.append(tip);
    const { width, height } = tip.getBoundingClientRect();
    const place = (at: number, size: number, room: number) =>
        `${at + GAP + size < room - GAP ? at + GAP : Math.max(at - GAP - size, 4)}px`;
    tip.style.left = place(event.clientX, width, innerWidth);
    tip.style.top = place(event.clientY, height, innerHeight);
}

export function hideTooltip(): void {
    tip.remove();
}
