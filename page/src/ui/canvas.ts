// What the page's canvases have in common.

import { palette } from "./theme";

export type Context = CanvasRenderingContext2D;

/** Clears the canvas and gives it that size, in CSS pixels, which its context then counts in. */
export function prepare(canvas: HTMLCanvasElement, width: number, height: number): Context {
    const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== across || canvas.height !== down) {
        Object.assign(canvas, { width: across, height: down });
        Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    }
    const context = canvas.getContext("2d") as Context;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    context.font = palette().font;
    context.textBaseline = "middle";
    // This turns off ligatures, such as the one that some fonts have for the x in 0x1.
    Object.assign(context, { textRendering: "optimizeSpeed" });
    return context;
}

const characterWidths = new Map<string, number>();

/** Writes as much of the text as fits in `width`. */
export function fitText(context: Context, text: string, x: number, y: number, width: number) {
    const ellipsis = 9;
    let used = 0;
    let fitting = 0;
    for (let i = 0; i < text.length && used <= width; i++) {
        let size = characterWidths.get(text[i]);
        if (size === undefined)
            characterWidths.set(text[i], (size = context.measureText(text[i]).width));
        used += size;
        if (used <= width - ellipsis) fitting = i + 1;
    }
    if (used <= width) context.fillText(text, x, y);
    else if (fitting > 2) context.fillText(`${text.slice(0, fitting)}…`, x, y);
}

/** Gives a function that asks for `draw` before the next frame. It runs at most once a frame. */
export function oncePerFrame(draw: () => void): () => void {
    let isDue = false;
    return () => {
        if (isDue) return;
        isDue = true;
        requestAnimationFrame(() => {
            isDue = false;
            draw();
        });
    };
}

/** Where the pointer is in the element. */
export function pointerIn(element: Element, event: MouseEvent): { x: number; y: number } {
    const box = element.getBoundingClientRect();
    return { x: event.clientX - box.left, y: event.clientY - box.top };
}
