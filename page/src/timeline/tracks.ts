// The timeline's tracks: one canvas that stays in place while they scroll past, and their names.

import { lengthOf } from "../data/range";
import { Item, Kind, nearest, Row } from "../data/row";
import type { Label } from "../data/stacks";
import { Session, THREAD_KEYS } from "../session";
import { oncePerFrame, pointerIn, prepare } from "../ui/canvas";
import { h, watchSize } from "../ui/dom";
import { hideTooltip, showTooltip } from "../ui/tooltip";
import { describe } from "./describe";
import { addGestures } from "./gestures";
import { Gutter } from "./gutter";
import { Band, layOut, LEVEL, Track } from "./layout";
import { Arrow, chainArrows, itemArrow } from "./links";
import { paintArrow, paintBackdrop, paintOutline, paintRuler, RULER_HEIGHT } from "./overlay";
import { paintBand } from "./paint";
import { Scene } from "./scene";

const TOOLTIP_FRAMES = 8;

/** The pointer finds an item that is within this many pixels. */
const REACH = 3;

export class Tracks {
    readonly canvas = h("canvas", {
        tabindex: 0,
        role: "application",
        "aria-label": "Timeline. The arrow keys choose an item, W and S zoom, and A and D pan.",
    });
    readonly element: HTMLElement;
    /** Where each row is drawn, from the top. A timed sample's is its thread's chart. */
    readonly bands = new Map<Row, Band>();
    private readonly gutter: Gutter;
    private readonly plot = h("div", "plot", this.canvas);
    private readonly empty = h("p", "empty", "No track matches.");
    private tracks: Track[] = [];
    private chain: ReturnType<typeof chainArrows> = [];
    private arrow?: Arrow;

    constructor(private readonly session: Session) {
        const { store, signal } = session;
        const redraw = oncePerFrame(() => this.paint());
        this.gutter = new Gutter(store);
        const names = h("div", "names", h("div", "corner"), this.gutter.element);
        this.element = h(
            "div",
            { class: "tracks", onscroll: redraw },
            names,
            this.plot,
            this.empty,
        );
        this.arrange();
        store.watch([...THREAD_KEYS, "toggled", "deep", "chosen"], () => {
            this.arrange();
            redraw();
        });
        store.watch(["item"], () => this.follow());
        store.watch(["view", "selection", "item"], redraw);
        store.watch(["view", "item"], hideTooltip);
        addEventListener("themechange", redraw, { signal });
        watchSize(this.element, signal, () => this.paint());
        addGestures(this.canvas, this.element, session, (event) => {
            const hit = this.hit(event);
            if (hit) session.choose(hit.item);
            else store.set({ item: [] });
        });
        this.canvas.addEventListener("pointermove", (event) => this.hover(event));
        this.canvas.addEventListener("pointerleave", hideTooltip);
    }

    private arrange(): void {
        const { recording, spike, item } = this.session;
        this.tracks = layOut(this.session);
        this.bands.clear();
        for (const { bands, thread } of this.tracks) {
            for (const band of bands) {
                const row = "row" in band ? band.row : thread?.samples.find(({ timed }) => timed);
                if (row) this.bands.set(row, band);
            }
        }
        const last: Track | undefined = this.tracks[this.tracks.length - 1];
        this.plot.style.height = `${RULER_HEIGHT + (last ? last.top + last.height : 0)}px`;
        this.empty.hidden = last !== undefined;
        this.chain = spike ? chainArrows(recording, spike) : [];
        this.arrow = item && itemArrow(recording, item);
    }

    /** Scrolls to the chosen item. */
    private follow(): void {
        const { item, recording } = this.session;
        const band = item && this.bands.get(item.row);
        this.arrow = item && itemArrow(recording, item);
        if (!band) return;
        const { scrollTop, clientHeight } = this.element;
        const room = clientHeight - RULER_HEIGHT;
        if (band.top + band.height < scrollTop + LEVEL || band.top + LEVEL > scrollTop + room)
            this.element.scrollTop = band.top - room / 2;
    }

    private hit(event: MouseEvent): { item: Item; pointed?: Label } | undefined {
        const { view } = this.session.store.now;
        const at = pointerIn(this.canvas, event);
        const y = at.y - RULER_HEIGHT + this.element.scrollTop;
        const holds = ({ top, height }: Band | Track) => y >= top && y < top + height;
        const band = at.y > RULER_HEIGHT && this.tracks.find(holds)?.bands.find(holds);
        if (!band) return undefined;
        const nsPerPixel = lengthOf(view) / this.canvas.clientWidth;
        const time = view.start + at.x * nsPerPixel;
        if ("chart" in band) {
            const index = nearest(band.chart, time, REACH * nsPerPixel);
            if (index < 0) return undefined;
            const pointed = band.path(band.chart.stack[index])[Math.floor((y - band.top) / LEVEL)];
            return pointed && { item: band.chart.item(index), pointed };
        }
        const { row } = band;
        const isCounter = row.kind === Kind.Counter;
        let index = nearest(row, time, isCounter ? Infinity : REACH * nsPerPixel);
        if (isCounter && row.end[index] > time + REACH * nsPerPixel) index--;
        return index < 0 ? undefined : { item: { row, index } };
    }

    private hover(event: PointerEvent): void {
        const hit = event.buttons ? undefined : this.hit(event);
        const selects = event.shiftKey || pointerIn(this.canvas, event).y < RULER_HEIGHT;
        this.canvas.style.cursor = selects
            ? "col-resize"
            : event.buttons
              ? "grabbing"
              : hit
                ? "pointer"
                : "grab";
        if (hit)
            showTooltip(
                event,
                describe(this.session.recording, hit.item, TOOLTIP_FRAMES, hit.pointed),
            );
        else hideTooltip();
    }

    private paint(): void {
        const { recording, spike, store } = this.session;
        const { view, selection } = store.now;
        const [width, from] = [this.plot.clientWidth, this.element.scrollTop];
        const height = Math.min(this.element.clientHeight, this.plot.clientHeight);
        const to = from + height - RULER_HEIGHT;
        const scene = new Scene(prepare(this.canvas, width, height), view, width);
        const { context } = scene;
        scene.anchor = selection?.start ?? 0;
        // The names of one more track on each side exist, so that Tab reaches them.
        const near = this.tracks.filter(
            (track) => track.top < to + LEVEL && track.top + track.height > from - LEVEL,
        );
        this.gutter.show(near);

        const scrolled = (paint: () => void) => {
            context.save();
            context.translate(0, RULER_HEIGHT - from);
            paint();
            context.restore();
        };
        scrolled(() => {
            for (const track of near) {
                for (const band of track.bands) paintBand(scene, band, recording, from, to);
                context.fillStyle = scene.palette.named.grid.css;
                context.fillRect(0, track.top + track.height - 1, width, 1);
            }
            scene.flush();
        });
        paintBackdrop(scene, height, selection);
        scrolled(() => this.paintLinks(scene));
        const isSpike = spike && spike.start === selection?.start && spike.end === selection.end;
        paintRuler(scene, selection, isSpike ? spike.name.slice(0, 40) : "");
    }

    private paintLinks(scene: Scene): void {
        const { accent, text } = scene.palette.named;
        const chosen = this.session.item;
        const links = this.chain.map((link) => ({ ...link, colour: accent }));
        if (chosen) links.push({ wait: chosen, arrow: this.arrow, colour: text });
        for (const {
            wait: { row, index },
            colour,
        } of links) {
            const band = this.bands.get(row);
            const range = { start: row.start[index], end: row.end[index] };
            if (band) paintOutline(scene, range, band.top, band.height, colour);
        }
        for (const { arrow, colour } of links) {
            const [from, to] = [arrow?.from, arrow?.to].map((end) => {
                const band = end && this.bands.get(end.row);
                return band && [end.time, band.top + (LEVEL - 1) / 2];
            });
            if (from && to) paintArrow(scene, from, to, colour);
        }
    }
}
