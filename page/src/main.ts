// Starts the page.

import { hasBlock } from "./data/blocks";
import { showFolder } from "./folder/folder";
import { showRecording } from "./recording_page";
import { urlParameters } from "./state";
import { h, refill } from "./ui/dom";
import { showKeys } from "./ui/header";
import { onKeys } from "./ui/keys";
import { followSystemTheme } from "./ui/theme";
import { hideTooltip } from "./ui/tooltip";

const app = document.getElementById("app") as HTMLElement;

function fail(error: unknown): void {
    const advice =
        "The file may be damaged, or the browser older than Chrome 99, Firefox 113 or Safari 16.4.";
    refill(
        app,
        h(
            "p",
            { class: "failure", role: "alert" },
            `This page cannot be shown: ${error}. ${advice}`,
        ),
    );
}

let shown: { file: string | null; life: AbortController } | undefined;

/** A folder's page holds its snapshots' pages, and the URL says which is shown. */
function route(): void {
    const isFolder = hasBlock("triage-0");
    const file = isFolder ? urlParameters().get("file") : "0";
    if (shown?.file === file) return;
    shown?.life.abort();
    shown = { file, life: new AbortController() };
    const { signal } = shown.life;
    hideTooltip();
    const lead = isFolder && [h("a", { href: "#" }, "All snapshots"), h("span", "source", " › ")];
    const isRecording = hasBlock(`columns-${file}`) || !isFolder;
    (isRecording ? showRecording(app, Number(file), lead, signal) : showFolder(app, signal)).catch(
        fail,
    );
}

followSystemTheme();
onKeys(document.body, new AbortController().signal, { "?": showKeys });
addEventListener("popstate", route);
route();
