//! Against the OSU programs in the folder that `$OSU` names.

use itertools::Itertools;
use rankbench::record::Outcome;

use crate::Bench;
use crate::agreement::{agreement, row};

const SWEEPS: [&str; 3] = ["osu_latency", "osu_bw", "osu_bibw"];

pub fn run(bench: &Bench) {
    let folder =
        std::env::var("OSU").expect("OSU, the folder of an installed copy of OSU's programs");
    let mpirun = bench.mpirun(2, 1);
    let osu =
        |name: &str| format!("{mpirun} \"$(find '{folder}' -name {name} -type f | head -n 1)\"");
    let ours = |arguments: &str| format!("{mpirun} rankbench {arguments}");
    bench.race(
        "wall time: ping-pong, osu_latency",
        || bench.wall(&ours("ping-pong")),
        || bench.wall(&osu(SWEEPS[0])),
    );
    let all = SWEEPS.map(osu).join(" && ");
    bench.race(
        "wall time: suite quick, all three",
        || bench.wall(&ours("suite quick")),
        || bench.wall(&all),
    );

    // OSU's window for one-sided puts is 32, with a place of its own for each.
    let pairs = SWEEPS.into_iter().zip(["ping-pong", "bandwidth", "bandwidth --bidirectional"]);
    for (name, pattern) in pairs.chain([
        ("osu_put_bw", "write --window 32 --buffers rotate"),
        ("osu_allreduce", "allreduce"),
    ]) {
        if !bench.filter.iter().all(|word| name.contains(word)) {
            continue;
        }
        let launch = |_| {
            let record = bench.scratch.run(&ours(&format!("{pattern} --json -"))).record();
            (record, bench.scratch.run(&osu(name)).exited(0).stdout)
        };
        let theirs = |table: &str, size: u64| {
            let figure = *row(table, size)?.get(1)?;
            Some(if name.ends_with("bw") { size as f64 / figure / 1e6 } else { figure / 1e6 })
        };
        let mean =
            |it: &Outcome| it.figures.get("rank_mean_seconds").copied().or(Some(it.time?.median));
        let launches = (0..bench.runs).map(launch).collect_vec();
        let launches = launches.iter().map(|(record, table)| (&record.results[..], &table[..]));
        agreement(name, &launches.collect_vec(), mean, theirs);
    }
}
