// Starts the page.

import { showRecording } from "./recording_page";
import { h, refill } from "./ui/dom";
import { showKeys } from "./ui/header";
import { onKeys } from "./ui/keys";
import { followSystemTheme } from "./ui/theme";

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

const { signal } = new AbortController();
followSystemTheme();
onKeys(document.body, signal, { "?": showKeys });
showRecording(app, 0, null, signal).catch(fail);
