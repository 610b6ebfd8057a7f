// Paints each kind of band. Apart from states, the cost follows the pixels and not the items.

import type { Recording } from "../data/recording";
import { firstFrom, Flag, Kind, Row, SliceKind, State, typeOf } from "../data/row";
import type { Label } from "../data/stacks";
import { blend, Colour, mix } from "../ui/theme";
import { itemTitle, valueText } from "./describe";
import { Band, ChartBand, LEVEL, RowBand } from "./layout";
import type { Scene } from "./scene";

/** The colour of a narrower state says enough. */
const LEAST_STATE_WIDTH = 110;

type Painter = (scene: Scene, band: RowBand, recording: Recording) => void;

/** Visits the items in view, but of those that end in one column of pixels only the first. */
function eachVisible(scene: Scene, row: Pick<Row, "start" | "end">, visit: (i: number) => void) {
    const { start, end } = row;
    for (let i = firstFrom(end, scene.view.start); i < end.length && start[i] <= scene.view.end;) {
        visit(i);
        if (end[i] >= scene.view.end) break;
        const next = scene.nextColumn(end[i]);
        i = end[i + 1] >= next ? i + 1 : firstFrom(end, next, i + 1);
    }
}

/** Merged states are stored one after another by type, though they took turns. */
function isMergedWithNext({ flags, start, end }: Row, i: number): boolean {
    const areMerged = flags[i] & flags[i + 1] & Flag.Merged;
    return areMerged > 0 && flags[i] <= flags[i + 1] && end[i] === start[i + 1];
}

/** Adds each state's share of each column of pixels to `shares`, which is by State. */
export function addStateShares(scene: Scene, row: Row, shares: Float32Array[]): void {
    const { start, end, flags } = row;
    const { view, columns, columnsPerNs } = scene;
    let i = firstFrom(end, view.start);
    while (i > 0 && isMergedWithNext(row, i - 1)) i--;
    while (i < row.size && start[i] < view.end) {
        let last = i;
        while (isMergedWithNext(row, last)) last++;
        const length = end[last] - start[i];
        const from = Math.max((start[i] - view.start) * columnsPerNs, 0);
        const to = Math.min((end[last] - view.start) * columnsPerNs, columns);
        for (; i <= last; i++) {
            const share = shares[flags[i] & 7];
            const part = (end[i] - start[i]) / length;
            for (let at = from; at < to;) {
                const column = at | 0;
                const next = Math.min(column + 1, to);
                share[column] += (next - at) * part;
                at = next;
            }
        }
    }
}

export function newShares(scene: Scene): Float32Array[] {
    return [0, 1, 2, 3].map(() => new Float32Array(scene.columns));
}

const paintStates: Painter = (scene, { row, top, height }, recording) => {
    const { named } = scene.palette;
    const shares = newShares(scene);
    addStateShares(scene, row, shares);
    const [, running, preempted, blocked] = shares;
    const [line] = scene.newLines(1, top, height - 1);
    for (let x = 0; x < scene.columns; x++) {
        const active = running[x] + preempted[x];
        if (active) {
            const colour = blend(named.running.pixel, named.preempted.pixel, preempted[x] / active);
            // A short burst in a long wait must still be seen.
            line[x] = blend(named["wait-fill"].pixel, colour, Math.min(0.3 + 0.7 * active, 1));
        } else if (blocked[x]) {
            line[x] = named["wait-fill"].pixel;
        }
    }
    eachVisible(scene, row, (index) => {
        const [start, end] = [row.start[index], row.end[index]];
        const isMerged = row.flags[index] & Flag.Merged;
        if (isMerged) hatch(scene, line, start, end);
        if (isMerged || !scene.hasRoom(start, end, LEAST_STATE_WIDTH)) return;
        const type = typeOf(row, index);
        const colour =
            type === State.Blocked ? named.text : type === State.Running ? named.surface : INK;
        scene.text(
            itemTitle(recording, { row, index }),
            start,
            end,
            top + (height - 1) / 2,
            colour,
        );
    });
};

/** Orange is light in both themes. */
const INK: Colour = { css: "#1b1400", pixel: 0 };

/** Stripes say that items were merged, so their order is not known. */
function hatch(scene: Scene, line: Uint32Array, start: number, end: number): void {
    const to = scene.column(end);
    if (to - scene.column(start) < 4) return;
    for (let x = Math.ceil(scene.column(start) / 4) * 4; x < to; x += 4)
        if (line[x]) line[x] = blend(line[x], scene.palette.named.surface.pixel, 0.4);
}

const paintSlices: Painter = (scene, { row, top, height }, recording) => {
    const { named } = scene.palette;
    const [line] = scene.newLines(1, top, height - 1);
    eachVisible(scene, row, (index) => {
        const [start, end] = [row.start[index], row.end[index]];
        const isGap = typeOf(row, index) === SliceKind.Gap;
        const fill = isGap
            ? named["wait-fill"]
            : scene.palette.exact(recording.stacks.labels[row.what[index]]);
        scene.box(line, start, end, fill.pixel);
        if (isGap || row.flags[index] & Flag.Merged) hatch(scene, line, start, end);
        if (!scene.hasRoom(start, end)) return;
        const text = itemTitle(recording, { row, index });
        scene.text(text, start, end, top + (height - 1) / 2, isGap ? named.text : named.surface);
    });
};

const paintInstants: Painter = (scene, { row, top, height }, recording) => {
    const {
        context,
        palette: { named },
    } = scene;
    const colour =
        row.kind === Kind.Loss
            ? named.preempted
            : row.kind === Kind.Triggers
              ? named.accent
              : named.focus;
    context.fillStyle = colour.css;
    eachVisible(scene, row, (index) => {
        const [time, next] = [row.end[index], row.end[index + 1] ?? Infinity];
        context.fillRect(scene.x(time) - 1, top, row.kind === Kind.Samples ? 1 : 2, height - 1);
        if (row.kind !== Kind.Samples && scene.hasRoom(time, next))
            scene.text(
                itemTitle(recording, { row, index }),
                time,
                next,
                top + height / 2,
                named.text,
            );
    });
};

const extremes = new WeakMap<Row, [number, number]>();

const paintCounter: Painter = (scene, { row, top, height }) => {
    const {
        context,
        view,
        palette: { named },
    } = scene;
    const value = (index: number) => Number(row.values?.[index]);
    let [least, most] = extremes.get(row) ?? [0, 0];
    for (let i = extremes.has(row) ? row.size : 0; i < row.size; i++)
        [least, most] = [Math.min(least, value(i)), Math.max(most, value(i))];
    extremes.set(row, [least, most]);
    const y = (of: number) =>
        top + height - 1 - ((of - least) / (most - least || 1)) * (height - 2);

    // Each column of pixels shows the least and the greatest of its values.
    let index = Math.max(firstFrom(row.end, view.start) - 1, 0);
    const left = scene.x(row.end[index]);
    context.beginPath();
    for (let last = value(index); index < row.size && row.end[index] <= view.end;) {
        const [x, until] = [
            scene.x(row.end[index]),
            row.end[index] < view.start ? view.start : scene.nextColumn(row.end[index]),
        ];
        let [low, high] = [value(index), value(index)];
        context.lineTo(x, y(last));
        do {
            last = value(index++);
            low = Math.min(low, last);
            high = Math.max(high, last);
        } while (row.end[index] < until);
        for (const level of [low, high, last]) context.lineTo(x, y(level));
    }
    if (!index) return;
    context.lineTo(scene.width + 2, y(value(index - 1)));
    context.strokeStyle = named.running.css;
    context.lineWidth = 1;
    context.lineJoin = "bevel";
    context.stroke();
    context.lineTo(scene.width + 2, y(0));
    context.lineTo(left, y(0));
    context.fillStyle = mix(named.surface, named.running, 0.2).css;
    context.globalCompositeOperation = "destination-over";
    context.fill();
    context.globalCompositeOperation = "source-over";
    scene.text(
        `up to ${valueText(row, most)}`,
        view.start,
        view.end,
        top + height / 2,
        named.faint,
    );
};

/** `levels` is the part of the band that is on screen. */
function paintChart(scene: Scene, band: ChartBand, first: number, levels: number): void {
    const { chart } = band;
    const top = band.top + first * LEVEL;
    const lines = scene.newLines(levels, top, LEVEL - 1, LEVEL);
    const open: Label[] = [];
    const since: number[] = [];
    let end = 0;
    const closeTo = (depth: number) => {
        for (let at = open.length - 1; at >= depth; at--) {
            const line = lines[at - first];
            if (!line) continue;
            // Alone, a pale line of one pixel would not be seen.
            const { pixel } = scene.palette.sampled(open[at]);
            const x = Math.floor(scene.column(since[at]));
            const isAlone =
                scene.column(end) < x + 2 && !(line[x - 1] | line[x - 2] | line[x - 3]);
            const colour = isAlone ? blend(pixel, scene.palette.named.text.pixel, 0.2) : pixel;
            scene.box(line, since[at], end, colour);
            if (!scene.hasRoom(since[at], end)) continue;
            scene.text(
                open[at].name,
                since[at],
                end,
                band.top + (at + 0.5) * LEVEL - 0.5,
                scene.palette.named.text,
            );
        }
        open.length = depth;
    };
    eachVisible(scene, chart, (i) => {
        const path = band.path(chart.stack[i]);
        const isJoined = chart.isJoined[i] || chart.start[i] < scene.nextColumn(end);
        let shared = 0;
        while (
            isJoined &&
            shared < open.length &&
            open[shared].functionId === path[shared]?.functionId
        )
            shared++;
        closeTo(shared);
        for (let at = shared; at < path.length; at++) {
            open[at] = path[at];
            since[at] = chart.start[i];
        }
        end = chart.end[i];
    });
    closeTo(0);
    eachVisible(scene, chart, (i) => {
        const { row, index } = chart.item(i);
        if (row.flags[index] & Flag.Merged)
            for (const line of lines) hatch(scene, line, chart.start[i], chart.end[i]);
    });
}

const PAINTERS: Partial<Record<Kind, Painter>> = {
    [Kind.States]: paintStates,
    [Kind.Slices]: paintSlices,
    [Kind.Counter]: paintCounter,
};

/** Paints what the band has between those two heights. */
export function paintBand(
    scene: Scene,
    band: Band,
    recording: Recording,
    from: number,
    to: number,
) {
    const first = Math.max(Math.floor((from - band.top) / LEVEL), 0);
    const levels = Math.ceil((Math.min(to, band.top + band.height) - band.top) / LEVEL) - first;
    if (levels <= 0) return;
    if ("chart" in band) paintChart(scene, band, first, levels);
    else (PAINTERS[band.row.kind] ?? paintInstants)(scene, band, recording);
}
