// The values that were kept with a span.

import type { Values } from "../data/report";
import { facts } from "../ui/controls";
import type { Child } from "../ui/dom";

export function labelList(given: Values = {}): Child {
    const pairs = Object.entries(given).map(([name, value]): [string, Child] => [name, `${value}`]);
    return pairs.length > 0 && facts(pairs, "labels");
}

/** For a function's arguments, whose large values are likely to be addresses. */
export function inHex(args: Values = {}): Values {
    const hex = (text: string) => (/^\d{6,}$/.test(text) ? `0x${BigInt(text).toString(16)}` : text);
    return Object.fromEntries(Object.entries(args).map(([name, value]) => [name, hex(`${value}`)]));
}
