// The page of one recording. The answer goes on screen first, since it needs only the report.

import { answerPanel } from "./answer/answer";
import { readBytes, readJson } from "./data/blocks";
import { Recording, Tables } from "./data/recording";
import { Report, sinceStart, wholeOf } from "./data/report";
import { listSpikes } from "./data/spikes";
import { profilePanel } from "./profile/profile";
import { openingState, Session } from "./session";
import { Store } from "./state";
import { timelinePanel } from "./timeline/timeline";
import { Child, h, refill } from "./ui/dom";
import { count, counted, duration } from "./ui/format";
import { footer, header } from "./ui/header";

/** `lead` goes in front of the program's name. */
export async function showRecording(
    app: Element,
    number: number,
    lead: Child,
    signal: AbortSignal,
) {
    const report = await readJson<Report>(`report-${number}`);
    if (signal.aborted) return;
    const spikes = listSpikes(report);
    const opening = (spike?: number) => openingState(report, spikes, spike);
    const store = new Store(opening, wholeOf(report), signal);
    const name = report.target ?? "Recording";
    const top = header(
        [lead, h("b", "", name)],
        [
            ["Host", report.machine.host],
            ["Recorded", duration(sinceStart(report, report.end_ns))],
            ["Threads", report.threads.length > 0 && count(report.threads.length)],
            ["Samples", report.samples > 0 && count(report.samples)],
        ],
    );
    const rest = h("div", { class: "panels", "aria-busy": true });
    document.title = `${name} · Rearview`;
    refill(app, top, h("main", "", answerPanel(report, spikes, store), rest));
    performance.mark("answer");

    const [tables, columns] = await Promise.all([
        readJson<Tables>(`tables-${number}`),
        readBytes(`columns-${number}`),
        new Promise((painted) => requestAnimationFrame(() => setTimeout(painted))),
    ]);
    if (signal.aborted) return;
    const session = new Session(new Recording(report, tables, columns), spikes, store, signal);
    const { kernel, cpu_model, cpus } = report.machine;
    const machine = [kernel && `Linux ${kernel}`, cpu_model, cpus > 0 && counted(cpus, "CPU")];
    refill(rest, timelinePanel(session), profilePanel(session), footer(machine));
    rest.removeAttribute("aria-busy");
    performance.mark("timeline");
}
