// inlined.js MILLISECONDS: an event loop in which V8 inlines `step`. Its calls are short, except for
// one that lasts that long. Before that one, short calls fill as long a time without a break.
const { pbkdf2Sync } = require("crypto");
const length = Number(process.argv[2]);
const now = () => Number(process.hrtime.bigint());
let sink = 0;

function stall(isSlow) {
  for (const end = Date.now() + length; isSlow && Date.now() < end; )
    pbkdf2Sync("", "", 9, 8, "sha1");
}

function step(value, isSlow) {
  for (let i = 0; i < 3000; i++) value = (value * 31 + i) | 0;
  hooks[value & 7](isSlow);
  return value;
}

// With so many targets, the call is not inlined in its turn.
const hooks = Array.from({ length: 8 }, () => stall.bind(null));

function batch(count, isSlow) {
  for (let i = 0; i < count; i++) sink = step(sink, isSlow);
}

let turn = 0;
const timer = setInterval(() => {
  for (let i = 0; i < 100; i++) batch(2, false);
  if (++turn == 10) for (const end = Date.now() + length; Date.now() < end; ) batch(3000, false);
  if (turn == 12) {
    const start = now();
    batch(1, true);
    console.log(JSON.stringify({ slow: [start, now()] }));
  }
  if (turn == 13) clearInterval(timer);
}, 20);
