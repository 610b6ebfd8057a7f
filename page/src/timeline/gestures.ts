// Zooming, panning and selecting with a mouse or a touchpad.

import { clamp, lengthOf, pan, zoom } from "../data/range";
import type { Session } from "../session";
import { pointerIn } from "../ui/canvas";
import { RULER_HEIGHT } from "./overlay";

/** A pointer that moves less than this many pixels has clicked. */
const SLOP = 4;
const PIXELS_PER_LINE = 20;

interface Drag {
    move(event: PointerEvent): void;
    click(event: PointerEvent): void;
}

export function onDrag(element: HTMLElement, begin: (down: PointerEvent) => Drag): void {
    element.addEventListener("pointerdown", (down) => {
        if (down.button !== 0) return;
        const drag = begin(down);
        const listening = new AbortController();
        const { signal } = listening;
        let hasMoved = false;
        element.setPointerCapture(down.pointerId);
        element.addEventListener(
            "pointermove",
            (event) => {
                hasMoved ||=
                    Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > SLOP;
                if (hasMoved) drag.move(event);
            },
            { signal },
        );
        element.addEventListener("pointerup", (event) => hasMoved || drag.click(event), { signal });
        element.addEventListener("lostpointercapture", () => listening.abort(), { signal });
    });
}

export function addGestures(
    canvas: HTMLElement,
    scroller: HTMLElement,
    { store, recording: { whole } }: Session,
    click: (event: MouseEvent) => void,
): void {
    const shareAt = (event: MouseEvent) => pointerIn(canvas, event).x / canvas.clientWidth;
    onDrag(canvas, (down) => {
        const { view } = store.now;
        const { scrollTop } = scroller;
        const timeAt = (event: MouseEvent) => view.start + shareAt(event) * lengthOf(view);
        const isOnRuler = pointerIn(canvas, down).y < RULER_HEIGHT;
        const from = timeAt(down);
        const select = (event: PointerEvent) => {
            const [start, end] = [from, timeAt(event)]
                .map((time) => Math.round(clamp(time, 0, whole.end)))
                .sort((a, b) => a - b);
            store.slide({ selection: start < end ? { start, end } : null });
        };
        const shift = (event: PointerEvent) => {
            scroller.scrollTop = scrollTop + down.clientY - event.clientY;
            store.slide({ view: pan(view, from - timeAt(event), whole) });
        };
        return {
            move: isOnRuler || down.shiftKey ? select : shift,
            click: isOnRuler ? () => store.set({ selection: null }) : click,
        };
    });

    // A pinch arrives as the wheel with Ctrl. The wheel alone scrolls, as it does everywhere else.
    canvas.addEventListener(
        "wheel",
        (event) => {
            const { view } = store.now;
            const unit = event.deltaMode ? PIXELS_PER_LINE : 1;
            const [across, down] = [event.deltaX * unit, event.deltaY * unit];
            if (event.ctrlKey || event.metaKey) {
                const factor = Math.exp(clamp(down, -35, 35) / 100);
                store.slide({ view: zoom(view, factor, shareAt(event), whole) });
            } else if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
                store.slide({
                    view: pan(
                        view,
                        ((across || down) / canvas.clientWidth) * lengthOf(view),
                        whole,
                    ),
                });
            } else {
                return;
            }
            event.preventDefault();
        },
        { passive: false },
    );
}
