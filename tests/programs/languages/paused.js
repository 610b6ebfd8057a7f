// A handler that is slow once, because of a garbage collection.
'use strict';
require('v8').setFlagsFromString('--expose-gc');
const collect = require('vm').runInNewContext('gc');

function tree(depth) {
    return depth ? {left: tree(depth - 1), right: tree(depth - 1)} : null;
}

function handle() {
    collect();
}

globalThis.live = tree(19);
console.log('ready');
require('fs').readSync(0, Buffer.alloc(1));
const began = Number(process.hrtime.bigint());
handle();
console.log(JSON.stringify({0: [began, Number(process.hrtime.bigint())]}));
require('fs').readSync(0, Buffer.alloc(1));
