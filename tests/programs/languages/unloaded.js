// Two functions of one shape are compiled, run and collected in turn, so that each takes the
// addresses that the other had. They are named as in known.js.
// Usage: node --expose-gc unloaded.js TURNS, which it takes for each byte of input
'use strict';
const make = (name, turn) => (0, eval)(`(function ${name}(x) {
    for (let i = 0; i < 1500000; i++)
        x = (x * 31 + i + ${turn + 1000}) | 0;
    return x;
})`);

function n1(turn) {
    return make('n11', turn)(turn) + 1;
}

function n2(turn) {
    return make('n21', turn)(turn) + 1;
}

function n(turn) {
    return (turn % 2 ? n1(turn) : n2(turn)) + 1;
}

console.log('ready');
for (let turn = 0, part = 0; require('fs').readSync(0, Buffer.alloc(1)); console.log('done', part++)) {
    for (let i = 0; i < Number(process.argv[2]); i++) {
        globalThis.gc();
        n(turn++);
    }
}
