//! Planted stalls on the types of Rust's standard library. planted.h explains them.
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{mpsc, Mutex, RwLock};
use std::thread::{sleep, Builder};
use std::time::{Duration, Instant};

static IS_READY: AtomicBool = AtomicBool::new(false);
static IS_WAITING: AtomicBool = AtomicBool::new(false);
static WORK: AtomicU64 = AtomicU64::new(0);
static TABLE: Mutex<()> = Mutex::new(());
static CHATTER: Mutex<()> = Mutex::new(());
static INDEX: RwLock<()> = RwLock::new(());

#[inline(always)]
fn spin(micros: u64) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(micros) {
        for _ in 0..2000 {
            WORK.load(SeqCst);
        }
    }
}

#[inline(always)]
fn await_flag(flag: &AtomicBool) {
    while !flag.load(SeqCst) {
        sleep(Duration::from_micros(500));
    }
}

#[no_mangle]
#[inline(never)]
pub fn crunch() {
    IS_READY.store(true, SeqCst);
    await_flag(&IS_WAITING);
    spin(80_000);
}

#[no_mangle]
#[inline(never)]
pub fn request(wait: Box<dyn FnOnce() + Send>) {
    wait();
    WORK.store(1, SeqCst);
}

fn start(name: &str, run: impl FnOnce() + Send + 'static) -> std::thread::JoinHandle<()> {
    Builder::new().name(name.into()).spawn(run).unwrap()
}

fn hold_table() {
    let _held = TABLE.lock();
    crunch();
}

fn prepare(name: &str) -> Box<dyn FnOnce() + Send> {
    match name {
        "mutex" | "convoy" => {
            start("culprit", hold_table);
            await_flag(&IS_READY);
            for _ in 0..if name == "convoy" { 3 } else { 0 } {
                start("waiter", || drop(TABLE.lock()));
            }
            Box::new(|| drop(TABLE.lock()))
        }
        "rwlock" => {
            start("culprit", || {
                let _held = INDEX.write();
                crunch();
            });
            Box::new(|| drop(INDEX.read()))
        }
        "channel" => {
            let (sender, receiver) = mpsc::channel();
            start("culprit", move || {
                crunch();
                sender.send(()).unwrap();
            });
            Box::new(move || receiver.recv().unwrap())
        }
        _ => {
            let culprit = start("culprit", crunch);
            Box::new(|| culprit.join().unwrap())
        }
    }
}

fn main() {
    let name = match std::env::args().nth(1) {
        Some(name) => name,
        None => return println!("mutex\nconvoy\nrwlock\nchannel\njoin"),
    };
    for _ in 0..2 {
        start("bystander", || loop {
            sleep(Duration::from_micros(1300));
            let _held = CHATTER.lock();
            spin(100);
        });
    }
    let wait = prepare(&name);
    let victim = start("victim", || {
        await_flag(&IS_READY);
        sleep(Duration::from_millis(20));
        println!(r#"{{"kind": "running", "thread": "culprit", "function": "crunch", "hops": 1, "object": ""}}"#);
        IS_WAITING.store(true, SeqCst);
        request(wait);
        sleep(Duration::from_millis(20));
    });
    victim.join().unwrap();
}
