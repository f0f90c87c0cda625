//! Against the project's own C loops, at the same fixed work.

use std::path::PathBuf;
use std::sync::LazyLock;

use itertools::{Itertools, iproduct};

use crate::Bench;
use crate::support::{collectives, compile};

static BARE: LazyLock<PathBuf> = LazyLock::new(|| compile("benches/peers/bare.c", "-lpthread"));

static BARE_TCP: LazyLock<PathBuf> = LazyLock::new(|| compile("benches/peers/bare_tcp.c", ""));

const SIZES: [usize; 5] = [0, 3, 3000, 70_000, 16 << 20];
const STREAMS: [&str; 4] = ["bandwidth", "bidirectional", "fan-in", "fan-out"];

/// `name` is a loop of bare.c.
fn race(bench: &Bench, name: &str, size: usize, ranks: usize, threads: usize) {
    race_against(bench, "mpi", [name, name], size, ranks, threads);
}

fn race_against(
    bench: &Bench,
    transport: &str,
    names: [&str; 2],
    size: usize,
    ranks: usize,
    threads: usize,
) {
    let [name, theirs] = names;
    let is_windowed = !(name == "ping-pong" || collectives().contains(&name));
    let window = if is_windowed { ((16 << 20) / size.max(1)).clamp(2, 64) } else { 1 };
    // On a crowded machine, a short sample would show little but who got a CPU first.
    let (most, bytes) = match (ranks * threads > 2, is_windowed) {
        (true, true) => (25_600, 64 << 20),
        (true, false) => (256, 8 << 20),
        (false, true) => (6400, 8 << 20),
        (false, false) => (2000, 8 << 20),
    };
    let messages = (bytes / size.max(1)).clamp(1, most).next_multiple_of(window);
    // A small message's cost depends on its place in the library's ring of 32 or 64, which moves on
    // with each sample's barriers. These go all the way round, in each of our six rounds too.
    let samples = if transport == "mpi" && size <= 8 && ranks * threads == 2 { 192 } else { 21 };
    let mut arguments = match name {
        "bidirectional" => "bandwidth --bidirectional".into(),
        "mprobe" | "bounded" | "locked" => format!("probe --strategy {name}"),
        _ => name.to_owned(),
    };
    arguments +=
        &format!(" --transport {transport} --sizes {size} --messages {messages} --reps {samples}");
    arguments.extend(is_windowed.then(|| format!(" --window {window}")));
    arguments.extend((threads > 1).then(|| format!(" --threads {threads}")));
    let mpirun = bench.mpirun(ranks, threads);
    let peer = format!(
        "{mpirun} '{}' {theirs} {size} {messages} {window} {threads} {samples}",
        if transport == "tcp" { &BARE_TCP } else { &BARE }.display()
    );
    let names = names.iter().dedup().join(" against ");
    let label = format!("{names}, {size} B, {ranks} ranks, {threads} threads");
    bench.race(&label, || bench.ours(&mpirun, &arguments), || bench.figure(&peer, 0));
}

pub fn core(bench: &Bench) {
    for (name, size) in iproduct!(["ping-pong", "bandwidth"], [8, 4096, 1 << 20]) {
        race(bench, name, size, 2, 1);
    }
    for strategy in ["mprobe", "bounded"] {
        race(bench, strategy, 8, 2, 1);
        race_against(bench, "mpi", [strategy, "locked"], 8, 2, 1);
    }
}

pub fn tcp(bench: &Bench) {
    for (name, size) in iproduct!(["ping-pong", "bandwidth"], [8, 4096, 70_000, 1 << 20]) {
        race_against(bench, "tcp", [name, name], size, 2, 1);
    }
}

pub fn wide(bench: &Bench) {
    let names = ["ping-pong", "mprobe", "write", "read"].into_iter().chain(STREAMS);
    let names = names.chain(collectives()).filter(|&name| name != "barrier");
    for (name, size) in iproduct!(names, SIZES) {
        let whole_words = if name.contains("reduce") { size.next_multiple_of(4) } else { size };
        race(bench, name, whole_words, 2, 1);
    }
    race(bench, "fetch-add", 8, 2, 1);
    race(bench, "cas", 8, 2, 1);
    race(bench, "barrier", 0, 2, 1);
}

/// More ranks and threads; on a small machine this mostly measures its scheduler.
pub fn crowded(bench: &Bench) {
    for (name, ranks, size) in
        iproduct!(["ping-pong", "bandwidth", "fan-in", "write", "alltoall"], [3, 8], [3, 70_000])
    {
        race(bench, name, size, ranks, 1);
    }
    for (name, size) in iproduct!(["ping-pong", "bandwidth"], [3, 70_000]) {
        race(bench, name, size, 2, 2);
    }
}
