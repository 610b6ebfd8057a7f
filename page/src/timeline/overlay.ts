// What is drawn behind and over the bands: the ruler, the selection, outlines and arrows.

import { clamp, lengthOf, Range } from "../data/range";
import { duration, moment, roundStep } from "../ui/format";
import { Colour, mix } from "../ui/theme";
import type { Scene } from "./scene";

export const RULER_HEIGHT = 24;
const ARROW_BOW = 30;
const TICK_SPACING = 110;

function eachTick(scene: Scene, visit: (x: number, text: string) => void): void {
    const { view } = scene;
    const step = roundStep((lengthOf(view) * TICK_SPACING) / scene.width);
    for (let time = Math.ceil(view.start / step) * step; time < view.end; time += step)
        visit(Math.round(scene.x(time)), time ? moment(time, step) : "0");
}

/** Goes behind what is on the canvas already. */
export function paintBackdrop(scene: Scene, height: number, selection: Range | null): void {
    const {
        context,
        palette: { named },
    } = scene;
    context.globalCompositeOperation = "destination-over";
    context.fillStyle = named.grid.css;
    eachTick(scene, (x) => context.fillRect(x, 0, 1, height));
    context.globalCompositeOperation = "source-over";
    if (!selection) return;
    const [left, right] = [selection.start, selection.end].map((time) => Math.round(scene.x(time)));
    if (right > 0 && left < scene.width) {
        context.globalAlpha = 0.45;
        context.fillStyle = named.surface.css;
        context.fillRect(0, 0, left, height);
        context.fillRect(right, 0, scene.width - right, height);
        context.globalAlpha = 1;
    }
    context.fillStyle = named.focus.css;
    for (const x of [left, right]) context.fillRect(x - 0.5, 0, 1, height);
}

export function paintRuler(scene: Scene, selection: Range | null, name: string): void {
    const {
        context,
        palette: { named },
    } = scene;
    context.fillStyle = named.surface.css;
    context.fillRect(0, 0, scene.width, RULER_HEIGHT);
    context.fillStyle = named.line.css;
    context.fillRect(0, RULER_HEIGHT - 1, scene.width, 1);

    const text = selection ? `${name} ${duration(lengthOf(selection))}`.trim() : "";
    const width = context.measureText(text).width + 14;
    const [left, right] = selection ? [scene.x(selection.start), scene.x(selection.end)] : [0, 0];
    const middle = (Math.max(left, 0) + Math.min(right, scene.width)) / 2;
    const at = clamp(middle - width / 2, 0, scene.width - width);
    const isInView = right > 0 && left < scene.width;
    context.fillStyle = mix(named.surface, named.focus, 0.12).css;
    context.fillRect(left, 0, right - left, RULER_HEIGHT - 1);
    eachTick(scene, (x, label) => {
        context.fillStyle = named.line.css;
        context.fillRect(x, RULER_HEIGHT - 7, 1, 6);
        context.fillStyle = named.faint.css;
        const end = x + 8 + context.measureText(label).width;
        const isClear = !isInView || x > at + width || end < at;
        if (isClear && end < scene.width) context.fillText(label, x + 4, 12);
    });
    if (!isInView) return;
    context.strokeStyle = named.focus.css;
    context.lineWidth = 17;
    context.lineCap = "round";
    context.stroke(new Path2D(`M${at + 8} 11.5h${width - 16}`));
    context.fillStyle = named.surface.css;
    context.fillText(text, at + 7, 12);
}

export function paintOutline(
    scene: Scene,
    range: Range,
    top: number,
    height: number,
    colour: Colour,
) {
    const left = scene.x(range.start);
    scene.context.strokeStyle = colour.css;
    scene.context.lineWidth = 1.5;
    scene.context.strokeRect(left, top - 0.5, Math.max(scene.x(range.end) - left, 1), height);
}

export function paintArrow(scene: Scene, from: number[], to: number[], colour: Colour): void {
    const { context } = scene;
    const [x0, y0, x1, y1] = [scene.x(from[0]), from[1], scene.x(to[0]), to[1]];
    const side = x1 < scene.width && x1 > scene.width - ARROW_BOW ? -1 : 1;
    const bow = x1 + side * ARROW_BOW;
    const curve = new Path2D(`M${x0} ${y0}C${bow} ${y0} ${bow} ${y1} ${x1 + side * 8} ${y1}`);
    const ends = new Path2D(`M${x1 + side} ${y1}l${side * 9} -4.5v9z`);
    ends.moveTo(x0 + 3, y0);
    ends.arc(x0, y0, 3, 0, 2 * Math.PI);
    context.strokeStyle = scene.palette.named.surface.css;
    context.lineWidth = 4;
    context.stroke(curve);
    context.lineWidth = 2;
    context.stroke(ends);
    context.strokeStyle = context.fillStyle = colour.css;
    context.stroke(curve);
    context.fill(ends);
}
