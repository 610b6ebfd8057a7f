// Keyboard shortcuts, which leave typing and the browser's own shortcuts alone.

/** Each name is that of a key, in lower case, or several with spaces between them. */
export function onKeys(
    element: HTMLElement,
    signal: AbortSignal,
    actions: Record<string, () => void>,
) {
    element.addEventListener(
        "keydown",
        (event) => {
            const isTyping = (event.target as Element).closest("input, select, dialog");
            if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
            const names = Object.keys(actions).find((keys) =>
                keys.split(" ").includes(event.key.toLowerCase()),
            );
            if (!names) return;
            event.preventDefault();
            event.stopPropagation();
            actions[names]();
        },
        { signal },
    );
}
