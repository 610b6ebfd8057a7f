// Its true stacks are known: a function's name is its only caller's name and one more digit, and each
// call is on a line that ends with a comment that names the callee.
// Usage: node known.js ROUNDS
'use strict';
let round = 0;
let kept = [];

// A loop that is inlined into its callers.
function n111(x) {
    for (let i = 0; i < 3000; i++)
        x = (Math.imul(x, 1103515245) + 12345) | 0;
    return x;
}

function n11(x) {
    return n111(x) + 1; // n111
}

function n1(x) {
    return n11(x) + 1; // n11
}

// Closures of two functions take turns at the same addresses, and die young. Some garbage lives on,
// so that there are full collections too.
function n2(x) {
    const junk = [];
    for (let i = 0; i < 40; i++)
        junk.push(i);
    return junk.map(function n21(item) {
        return {text: 'a' + (item + x)};
    });
}

function n3(x) {
    return [3, 1, 2, x, 7, 5].sort(function n31(a, b) {
        return String(a).length - String(b).length || a - b;
    });
}

// New code all the time, which starts in the interpreter. The argument's type changes too.
let n41;
function n4(x) {
    if (round % 500 === 0)
        n41 = eval(`(function n41(x) { let s = ${round}; for (let i = 0; i < 300; i++) s += x.length | i; return s; })`);
    return n41(round % 3000 < 2000 ? [x] : 'b' + x); // n41
}

function n51() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
}

function n5() {
    n51(); // n51
}

function n6(x) {
    return /^(a|b)+\d*c$/.test('ab'.repeat(50) + x) + JSON.stringify({x}).length;
}

function n(x) {
    x = n1(x) & 0xffff; // n1
    const made = n2(x); // n2
    if (round % 8 === 0)
        kept[(round >> 3) % 3000] = made;
    n3(x); // n3
    n4(x); // n4
    n6(x); // n6
    if (round % 8000 === 0)
        n5(); // n5
}

console.log('ready');
require('fs').readSync(0, Buffer.alloc(1));
for (const rounds = Number(process.argv[2]); round < rounds; round++)
    n(round); // n
setTimeout(() => {}, 30); // What is read after the exit has no name.
