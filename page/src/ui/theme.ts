// Light and dark, and the colours of canvases. The style sheet defines them.

import type { Label } from "../data/stacks";

export interface Colour {
    css: string;
    /** As a pixel of an ImageData, on a little-endian machine. */
    pixel: number;
}

const NAMES = [
    "page",
    "surface",
    "text",
    "faint",
    "line",
    "grid",
    "accent",
    "focus",
    "running",
    "preempted",
    "blocked",
    "wait-fill",
    "grew",
    "shrank",
] as const;

const PROGRAM_HUE = 212;
const LIBRARY_HUES = [172, 262];
const KERNEL_HUE = 46;

/** Each with the lightness at which white text is clear on it. */
const EXACT_HUES = [
    [172, 0.31],
    [262, 0.55],
    [192, 0.35],
    [322, 0.46],
    [230, 0.54],
    [148, 0.33],
    [288, 0.46],
    [14, 0.46],
];

function rgb(red: number, green: number, blue: number): Colour {
    const pixel = ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0;
    return { css: `rgb(${red},${green},${blue})`, pixel };
}

function hsl(hue: number, saturation: number, lightness: number): Colour {
    const reach = saturation * Math.min(lightness, 1 - lightness);
    const [red, green, blue] = [0, 8, 4].map((offset) => {
        const k = (offset + hue / 30) % 12;
        return Math.round(255 * (lightness - reach * Math.max(-1, Math.min(k - 3, 9 - k, 1))));
    });
    return rgb(red, green, blue);
}

/** The pixel that lies `share` of the way from one to the other. */
export function blend(from: number, to: number, share: number): number {
    let pixel = 255 << 24;
    for (let shift = 0; shift < 24; shift += 8) {
        const start = (from >>> shift) & 255;
        pixel |= (start + (((to >>> shift) & 255) - start) * share) << shift;
    }
    return pixel >>> 0;
}

export function mix(from: Colour, to: Colour, share: number): Colour {
    const pixel = blend(from.pixel, to.pixel, share);
    return rgb(pixel & 255, (pixel >>> 8) & 255, (pixel >>> 16) & 255);
}

function hash(text: string): number {
    let sum = 2166136261;
    for (let i = 0; i < text.length; i++) sum = Math.imul(sum ^ text.charCodeAt(i), 16777619);
    return sum >>> 8;
}

export class Palette {
    readonly named = {} as Record<(typeof NAMES)[number], Colour>;
    readonly font: string;
    readonly isDark = document.documentElement.dataset.theme === "dark";
    private readonly pale = new Map<Label, Colour>();
    private readonly solid = new Map<Label, Colour>();

    constructor() {
        const style = getComputedStyle(document.documentElement);
        this.font = `11px ${style.fontFamily}`;
        for (const name of NAMES) {
            const digits = style.getPropertyValue(`--${name}`).trim().slice(1);
            const value = parseInt(digits.length > 3 ? digits : digits.replace(/./g, "$&$&"), 16);
            this.named[name] = rgb(value >> 16, (value >> 8) & 255, value & 255);
        }
    }

    /** For an estimate from samples: pale, with a hue for each module. */
    sampled(label: Label): Colour {
        let colour = this.pale.get(label);
        if (colour) return colour;
        const isLibrary = /\.so\b/.test(label.module);
        const userHue = isLibrary ? LIBRARY_HUES[hash(label.module) % 2] : PROGRAM_HUE;
        const hue = label.kernel ? KERNEL_HUE : userHue;
        const shade = (hash(label.name) % 5) * 0.016;
        const saturation = (isLibrary ? 0.36 : 0.68) * (this.isDark ? 0.6 : 1);
        if (label.functionId < 0) colour = this.named["wait-fill"];
        else colour = hsl(hue, saturation, this.isDark ? 0.24 + shade : 0.88 - shade);
        this.pale.set(label, colour);
        return colour;
    }

    /** For an exact time: solid, with a hue for each name. Its text has the surface's colour. */
    exact(label: Label): Colour {
        let colour = this.solid.get(label);
        if (colour) return colour;
        const [hue, lightness] = EXACT_HUES[hash(label.name) % EXACT_HUES.length];
        colour = this.isDark ? hsl(hue, 0.46, lightness + 0.2) : hsl(hue, 0.5, lightness);
        this.solid.set(label, colour);
        return colour;
    }
}

let current: Palette | undefined;

export function palette(): Palette {
    return (current ??= new Palette());
}

function setTheme(isDark: boolean): void {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    current = undefined;
    dispatchEvent(new Event("themechange"));
}

export function toggleTheme(): void {
    setTheme(!palette().isDark);
}

export function followSystemTheme(): void {
    const query = matchMedia("(prefers-color-scheme: dark)");
    query.addEventListener("change", () => setTheme(query.matches));
    setTheme(query.matches);
}
