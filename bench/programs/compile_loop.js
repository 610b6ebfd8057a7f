// Usage: node --expose-gc compile_loop.js TYPESCRIPT FILE...
// Checks the files for each empty line of input, and prints the nanoseconds it took. The other lines
// are those of CompileLoop.java. The peer is the profiler behind --cpu-prof, and the stall is a
// collection while a file is read.
'use strict';
const fs = require('fs');
const typescript = require(process.argv[2]);
const session = new (require('inspector').Session)();
const options = {target: 'es2020', types: [], noLib: true, noResolve: true};
const WARM_UP_MS = 5000;

function compile(host) {
    typescript.createProgram(process.argv.slice(3), options, host).getSemanticDiagnostics();
}

function writeStacks(_error, {profile}) {
    const stacks = new Map([[profile.nodes[0].id, '']]);
    for (const node of profile.nodes) {
        stacks.set(node.id, `${stacks.get(node.id)};${node.callFrame.functionName}`);
        for (const child of node.children ?? [])
            stacks.set(child, stacks.get(node.id));
    }
    fs.appendFileSync('peer.folded', profile.samples.map(id => `${stacks.get(id)}\n`).join(''));
}

const tree = depth => depth ? {left: tree(depth - 1), right: tree(depth - 1)} : null;

const commands = {
    '': compile,
    warm() {
        for (const end = Date.now() + WARM_UP_MS; Date.now() < end;)
            compile();
        require('v8').setFlagsFromString('--no-turbofan --no-maglev');
    },
    start() {
        session.connect();
        session.post('Profiler.enable');
        session.post('Profiler.start');
    },
    stop() {
        session.post('Profiler.stop', writeStacks);
        session.disconnect();
    },
    ballast() {
        globalThis.ballast = tree(22);
    },
    stall() {
        const host = typescript.createCompilerHost(options), readFile = host.readFile;
        host.readFile = function readAfterCollecting(path) {
            host.readFile = readFile;
            globalThis.gc();
            return readFile(path);
        };
        compile(host);
    },
};

require('readline').createInterface({input: process.stdin}).on('line', line => {
    const began = process.hrtime.bigint();
    commands[line]();
    console.log(String(process.hrtime.bigint() - began));
});
