//! Against perftest on the first RDMA device, and against a bare C loop on PSM2.

use std::path::PathBuf;

use itertools::iproduct;

use crate::Bench;

pub fn run(bench: &Bench) {
    let mpirun = bench.mpirun(2, 1);
    let perftest = |program: &str, size: usize, options: String| {
        let size = if program == "ib_atomic_bw" { String::new() } else { format!("-s {size}") };
        let command = format!("{program} -F {size} {options}");
        let listening = "until ss -Hltn 'sport = :18515' | grep -q .; do sleep 0.05; done";
        bench.figure(&format!("taskset -c 0 {command} >/dev/null & {listening}; taskset -c 1 {command} 127.0.0.1 && wait"), 4)
    };
    for (size, count) in [(8, 10_240), (3000, 10_240), (1 << 20, 64)] {
        let fixed = |pattern: &str, options: &str| {
            bench.ours(&mpirun, &format!("{pattern} --transport verbs --sizes {size} --messages {count} --reps 1 {options}"))
        };
        // Its typical latency is the median of single round trips.
        let typical = || {
            let options = format!("--sizes {size} --messages {} --reps 6", count / 12);
            let command =
                format!("{mpirun} rankbench ping-pong --transport verbs {options} --json -");
            let outcome = bench.scratch.run(&command).record().results.remove(0);
            outcome.tail.map_or(outcome.time.unwrap().median, |tail| tail.p50)
        };
        bench.race(&format!("ping-pong, ib_send_lat, {size} B"), typical, || {
            perftest("ib_send_lat", size, format!("-n {}", count / 2)) / 1e6
        });
        let programs = [
            ("bandwidth", "ib_send_bw"),
            ("write", "ib_write_bw"),
            ("read", "ib_read_bw"),
            ("fetch-add", "ib_atomic_bw"),
        ];
        let programs = programs.into_iter().filter(|it| size == 8 || it.0 != "fetch-add");
        for ((pattern, program), pairs) in iproduct!(programs, [1, 4]) {
            // Its count and its depth are each queue pair's.
            let peer =
                || 1e-6 / perftest(program, size, format!("-q {pairs} -n {}", count / pairs));
            // It asks for a completion every 100 small messages and for every large one, and each
            // queue pair has a page or one message to work on.
            let mut theirs = format!(
                "--queue-pairs {pairs} --window {} --post-list 1 --inline 0 --signal-every {}",
                (128 * pairs).min(count),
                if size > 8192 { 1 } else { 100 }
            );
            if pattern != "bandwidth" {
                theirs += &format!(" --region {}", pairs * size.max(4096));
            }
            let name = format!("{pattern}, {program}, {size} B");
            bench.race(&format!("{name}, -q {pairs}"), || fixed(pattern, &theirs), peer);
            if (size, pairs) == (8, 1) {
                bench.race(&format!("{name}, our defaults"), || fixed(pattern, ""), peer);
            }
        }
    }
    let bare =
        PathBuf::from(std::env::var("BARE_PSM2").expect("BARE_PSM2, which scripts/bench sets"));
    for ((pattern, window), (size, count)) in
        iproduct!([("ping-pong", ""), ("bandwidth", "--window 64")], [(8, 6400), (64 << 10, 64)])
    {
        let ours = format!(
            "{pattern} --transport psm2 --sizes {size} --messages {count} --reps 21 {window}"
        );
        let peer = format!("{mpirun} '{}' {pattern} {size} {count} 64", bare.display());
        bench.race(
            &format!("{pattern} on psm2, bare C, {size} B"),
            || bench.ours(&mpirun, &ours),
            || bench.figure(&peer, 0),
        );
    }
}
