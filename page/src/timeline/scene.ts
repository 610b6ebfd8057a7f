// One frame of the timeline as it is being painted.
//
// A million rectangles would take seconds. So each level is first one line of pixels, which the
// browser then stretches to its height, and text goes on top.

import type { Range } from "../data/range";
import { Context, fitText } from "../ui/canvas";
import { Colour, palette } from "../ui/theme";

const LEAST_TEXT_WIDTH = 26;
const ROOM_AT_ANCHOR = 150;
const LINES_AT_ONCE = 128;
const buffer = document.createElement("canvas");

export class Scene {
    readonly palette = palette();
    /** In device pixels, as are all the positions of pixels here. */
    readonly columns: number;
    readonly columnsPerNs: number;
    /** What reaches across this time has its text here, since what lies before is dimmed. */
    anchor = 0;
    private readonly image: ImageData;
    private readonly pixels: Uint32Array;
    private lines: { top: number; height: number }[] = [];
    private texts: { text: string; x: number; y: number; width: number; colour: Colour }[] = [];

    constructor(
        readonly context: Context,
        readonly view: Range,
        readonly width: number,
    ) {
        this.columns = Math.max(Math.round(width * devicePixelRatio), 1);
        this.columnsPerNs = this.columns / (view.end - view.start);
        this.image = new ImageData(this.columns, LINES_AT_ONCE);
        this.pixels = new Uint32Array(this.image.data.buffer);
    }

    /** In CSS pixels, and not far outside the canvas. */
    x(time: number): number {
        const x = ((time - this.view.start) * this.columnsPerNs) / devicePixelRatio;
        return Math.max(-100, Math.min(x, this.width + 100));
    }

    column(time: number): number {
        return Math.max(0, Math.min((time - this.view.start) * this.columnsPerNs, this.columns));
    }

    /** The time at which the column after that of `time` begins. */
    nextColumn(time: number): number {
        return this.view.start + (Math.floor(this.column(time)) + 1) / this.columnsPerNs;
    }

    /** Gives lines of pixels to lie beneath one another. They last until the next call. */
    newLines(count: number, top: number, height: number, pitch = height): Uint32Array[] {
        if (this.lines.length + count > LINES_AT_ONCE) this.flush();
        return Array.from({ length: Math.min(count, LINES_AT_ONCE) }, (_, i) => {
            const at = (this.lines.push({ top: top + i * pitch, height }) - 1) * this.columns;
            return this.pixels.subarray(at, at + this.columns);
        });
    }

    /** It is at least one pixel wide. A wide one stops short, to stand apart from the next. */
    box(line: Uint32Array, start: number, end: number, pixel: number): void {
        const [from, to] = [Math.floor(this.column(start)), Math.floor(this.column(end))];
        line.fill(
            pixel,
            from,
            to - from > 3 && to < this.columns ? to - 1 : Math.max(to, from + 1),
        );
    }

    hasRoom(start: number, end: number, width = LEAST_TEXT_WIDTH): boolean {
        return this.column(end) - this.column(start) >= width * devicePixelRatio;
    }

    text(text: string, start: number, end: number, y: number, colour: Colour): void {
        const { anchor } = this;
        const from = anchor > start && this.hasRoom(anchor, end, ROOM_AT_ANCHOR) ? anchor : start;
        const x = this.column(from) / devicePixelRatio + 5;
        this.texts.push({ text, x, y, width: this.column(end) / devicePixelRatio - x - 3, colour });
    }

    flush(): void {
        const { context, columns } = this;
        if (buffer.width !== columns)
            Object.assign(buffer, { width: columns, height: LINES_AT_ONCE });
        buffer.getContext("2d")?.putImageData(this.image, 0, 0);
        context.imageSmoothingEnabled = false;
        this.lines.forEach(({ top, height }, i) =>
            context.drawImage(buffer, 0, i, columns, 1, 0, top, this.width, height),
        );
        for (const { text, x, y, width, colour } of this.texts) {
            context.fillStyle = colour.css;
            fitText(context, text, x, y + 0.5, width);
        }
        this.pixels.fill(0, 0, this.lines.length * columns);
        this.lines = [];
        this.texts = [];
    }
}
