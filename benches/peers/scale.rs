//! Costs that have no peer: the pool, and the reports on large records.

use std::hint::black_box;
use std::time::Instant;

use itertools::iproduct;
use rankbench::memory::{Domains, Pool};
use rankbench::record::{LinkOutcome, Rank, RankOutcome, Record};

use crate::Bench;

pub fn pool(_: &Bench) {
    const TURNS: u32 = 10_000_000;
    let (pool, start) = (Pool::new(16, 4096, &Domains::none()).unwrap(), Instant::now());
    (0..TURNS).for_each(|_| drop(black_box(pool.take())));
    println!("an idle take and return: {:?}", start.elapsed() / TURNS);
}

/// A real record of two ranks, as if `ranks` had taken part.
fn widened(mut record: Record, ranks: usize) -> Record {
    record.ranks =
        (0..ranks).map(|rank| Rank { rank, host: format!("node{rank}"), cpus: vec![0] }).collect();
    for outcome in &mut record.results {
        let like = |rank| RankOutcome {
            rank,
            peers: vec![(rank + ranks / 2) % ranks],
            ..outcome.per_rank[0].clone()
        };
        outcome.per_rank = (0..ranks).map(like).collect();
        if let Some(&link) = outcome.links.first() {
            let ends = iproduct!(0..ranks, 0..ranks).filter(|(from, to)| from != to);
            outcome.links = ends
                .map(|(from, to)| LinkOutcome {
                    from,
                    to,
                    time: link.time * (1.0 + (from * to % 97) as f64 / 1e3),
                    ..link
                })
                .collect();
        }
    }
    record
}

pub fn run(bench: &Bench) {
    for (pattern, ranks) in
        [("suite quick", 2), ("ping-pong", 1000), ("ping-pong", 10_000), ("all-pairs", 1000)]
    {
        let record = bench
            .scratch
            .run(&format!("{} rankbench {pattern} --json -", bench.mpirun(2, 1)))
            .record();
        bench.scratch.write("r.json", &serde_json::to_string(&widened(record, ranks)).unwrap());
        for command in ["show r.json", "compare r.json r.json", "report r.json -o r.html"] {
            let cost = bench
                .scratch
                .run(&format!("/usr/bin/time -f '%e s, %M KiB' rankbench {command} >/dev/null"))
                .exited(0)
                .stderr;
            println!("{pattern}, {ranks} ranks: {command}: {}", cost.trim());
        }
    }
}

/// How much of a command's steps is spent in timed samples.
pub fn timed(bench: &Bench) {
    for arguments in ["suite quick", "ping-pong", "bandwidth", "fan-in", "write", "allreduce"] {
        let share = |_| {
            let command = format!("{} rankbench {arguments} --json -", bench.mpirun(2, 1));
            let record = bench.scratch.run(&command).record();
            let timed: f64 = record.results.iter().filter_map(|it| it.timed_seconds).sum();
            timed / record.run.steps.iter().filter_map(|step| step.seconds).sum::<f64>()
        };
        let shares: Vec<_> = (0..bench.runs).map(share).collect();
        println!("{arguments}: {:.0}% timed", 100.0 * rankbench::stats::median(&shares).unwrap());
    }
}
