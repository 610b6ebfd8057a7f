// Unpacks the blocks of data that src/export/html/document.c put in the file.

declare const DecompressionStream: new (format: "deflate") => TransformStream;

export function hasBlock(id: string): boolean {
    return document.getElementById(id) !== null;
}

function unpack(id: string): Response {
    const element = document.getElementById(id);
    if (!element) throw new Error(`the block ${id} is missing`);
    const text = atob(element.textContent ?? "");
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const packed = new Response(bytes).body as ReadableStream;
    return new Response(packed.pipeThrough(new DecompressionStream("deflate")));
}

/** An integer that a double might not hold exactly arrives as its digits. */
export type Wide = number | string;

export function parseJson<T>(text: string): T {
    if (!/\d{16}/.test(text)) return JSON.parse(text);
    const tokens = /"[^"\\]*(?:\\.[^"\\]*)*"|([:,[])(-?\d{16,})(?=[,\]}])/g;
    const quote = (all: string, before?: string, digits?: string) =>
        digits && !Number.isSafeInteger(Number(digits)) ? `${before}"${digits}"` : all;
    return JSON.parse(text.replace(tokens, quote));
}

export async function readJson<T>(id: string): Promise<T> {
    return parseJson<T>(await unpack(id).text());
}

export async function readBytes(id: string): Promise<Uint8Array> {
    return new Uint8Array(await unpack(id).arrayBuffer());
}
