//! Against perftest on the first RDMA device, and against a bare C loop on PSM2.

use std::path::PathBuf;

use itertools::iproduct;

use crate::Bench;

pub fn run(bench: &Bench) {
    let mpirun = bench.mpirun(2, 1);
    let perftest = |program: &str, size: usize, count: usize, column| {
        let size = if program == "ib_atomic_bw" { String::new() } else { format!("-s {size}") };
        let command = format!("{program} -F {size} -n {count}");
        let listening = "until ss -Hltn 'sport = :18515' | grep -q .; do sleep 0.05; done";
        bench.figure(&format!("taskset -c 0 {command} >/dev/null & {listening}; taskset -c 1 {command} 127.0.0.1 && wait"), column)
    };
    for (size, count) in [(8, 10_240), (64 << 10, 256)] {
        let fixed = |pattern: &str, options: &str, count: usize, reps| {
            bench.ours(&mpirun, &format!("{pattern} --transport verbs --sizes {size} --messages {count} --reps {reps} {options}"))
        };
        let typical_latency = || perftest("ib_send_lat", size, count / 2, 4) / 1e6;
        bench.race(
            &format!("ping-pong, ib_send_lat, {size} B"),
            || fixed("ping-pong", "", count / 64, 30),
            typical_latency,
        );
        // perftest asks for a completion every 100 small messages, and for every large one.
        let theirs = format!(
            "--window 128 --post-list 1 --inline 0 --signal-every {}",
            if size > 8192 { 1 } else { 100 }
        );
        let pairs = [
            ("bandwidth", "ib_send_bw"),
            ("write", "ib_write_bw"),
            ("read", "ib_read_bw"),
            ("fetch-add", "ib_atomic_bw"),
        ];
        for (pattern, program) in
            pairs.into_iter().filter(|&(pattern, _)| size == 8 || pattern != "fetch-add")
        {
            let peer = || 1e-6 / perftest(program, size, count, 4);
            let region = if pattern == "bandwidth" {
                String::new()
            } else {
                format!("--region {}", size.max(4096))
            };
            bench.race(
                &format!("{pattern}, {program}, {size} B, its settings"),
                || fixed(pattern, &format!("{theirs} {region}"), count, 1),
                peer,
            );
            if size == 8 {
                bench.race(
                    &format!("{pattern}, {program}, {size} B, our defaults"),
                    || fixed(pattern, "", count, 1),
                    peer,
                );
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
