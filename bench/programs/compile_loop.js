// Usage: node compile_loop.js TYPESCRIPT FILE...
// Checks the files once for each line of input, and prints the nanoseconds it took. If the line is
// "peer", the profiler behind --cpu-prof samples it every millisecond, and the stacks go to
// peer.folded.
'use strict';
const fs = require('fs');
const typescript = require(process.argv[2]);
const session = new (require('inspector').Session)();

function compile() {
    const began = process.hrtime.bigint();
    const program = typescript.createProgram(process.argv.slice(3), {target: 'es2020', types: []});
    typescript.getPreEmitDiagnostics(program);
    return process.hrtime.bigint() - began;
}

function writeStacks(_error, {profile}) {
    const stacks = new Map([[profile.nodes[0].id, '']]);
    for (const node of profile.nodes) {
        stacks.set(node.id, `${stacks.get(node.id)};${node.callFrame.functionName}`);
        for (const child of node.children ?? [])
            stacks.set(child, stacks.get(node.id));
    }
    fs.writeFileSync('peer.folded', profile.samples.map(id => stacks.get(id)).join('\n'));
}

function compileUnderPeer() {
    session.connect();
    session.post('Profiler.enable');
    session.post('Profiler.start');
    const took = compile();
    session.post('Profiler.stop', writeStacks);
    session.disconnect();
    return took;
}

require('readline').createInterface({input: process.stdin}).on('line', line => {
    console.log(String(line === 'peer' ? compileUnderPeer() : compile()));
});
