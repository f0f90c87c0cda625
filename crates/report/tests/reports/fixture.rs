//! Synthetic records with known figures.

use rankbench_report::record::*;
use serde_json::{Value, json};

/// A name that is markup in HTML, XML and Plotly's own text.
pub const MARKUP: &str = "</script><img src=x><b>&amp;\"'%{x}";

/// A figure that no built-in pattern has.
pub const JITTER: Figure =
    Figure::new("jitter_seconds", "gap spread", Unit::Seconds, Better::Lower);

pub fn time(seconds: f64) -> Time {
    let (min, max) = (seconds * 0.9, seconds * 1.3);
    Time { mean: seconds, median: seconds, min, max, ci95: Some([seconds * 0.95, seconds * 1.08]) }
}

/// A point on `mpi` with one thread. `ping-pong` and `allreduce` measure latency.
pub fn point(pattern: &str, size: u64, seconds: f64) -> Outcome {
    let is_latency = ["ping-pong", "allreduce", "barrier"].contains(&pattern);
    Outcome {
        pattern: pattern.into(),
        transport: "mpi".into(),
        size,
        measure: if is_latency { Measure::Latency } else { Measure::Rate },
        params: [("threads".into(), json!(1))].into(),
        time: Some(time(seconds)),
        messages_per_second: Some(1.0 / seconds),
        bytes_per_second: Some(size as f64 / seconds),
        samples: 40,
        verified: true,
        round_medians: vec![seconds; 4],
        ..Outcome::default()
    }
}

pub fn with_param(mut outcome: Outcome, name: &str, value: impl Into<Value>) -> Outcome {
    outcome.params.insert(name.into(), value.into());
    outcome
}

/// `outcome` with a figure that it describes.
pub fn with_figure(mut outcome: Outcome, figure: &Figure, value: f64) -> Outcome {
    outcome.description.figures.push(figure.clone());
    outcome.figures.insert(figure.key.to_string(), value);
    outcome
}

/// `outcome` with ranks given as their number, peers and time.
pub fn with_ranks(outcome: Outcome, ranks: &[(usize, &[usize], f64)]) -> Outcome {
    let per_rank = ranks.iter().map(|&(rank, peers, seconds)| RankOutcome {
        rank,
        role: "sender".into(),
        peers: peers.to_vec(),
        time: Some(time(seconds)),
        ..RankOutcome::default()
    });
    Outcome { per_rank: per_rank.collect(), ..outcome }
}

pub fn skipped(pattern: &str, why: &str) -> Outcome {
    let Outcome { pattern, measure, .. } = point(pattern, 8, 1.0);
    let (transport, skipped) = ("verbs".into(), Some(why.into()));
    Outcome { pattern, transport, size: 8, measure, skipped, ..Outcome::default() }
}

/// A complete record in which rank `n` ran on `node{n}`.
pub fn record(ranks: usize, results: Vec<Outcome>) -> Record {
    let step = Step {
        arguments: vec!["ping-pong".into()],
        timed: "half a round trip".into(),
        ..Step::default()
    };
    let run = Run {
        command: ["rankbench", "suite", "acceptance"].map(String::from).into(),
        started: "2027-01-02T12:00:00Z".into(),
        version: "0.1.0".into(),
        mpi: "Open MPI v4.1.4".into(),
        thread_level: "single".into(),
        steps: vec![step],
        ..Run::default()
    };
    let ranks = (0..ranks).map(|rank| Rank { rank, host: format!("node{rank}"), cpus: vec![0, 1] });
    let ranks = ranks.collect();
    let (complete, is_described) = (true, true);
    Record { format: FORMAT, complete, is_described, run, ranks, results, ..Record::default() }
}

/// 1 B to 4 MiB.
pub fn sizes() -> impl Iterator<Item = u64> {
    (0..=22).map(|power| 1 << power)
}

/// A one-way time with a change of protocol above 2 KiB.
pub fn model(size: u64) -> f64 {
    (if size > 2048 { 2e-6 } else { 1.1e-7 }) + size as f64 / 1e10
}

/// Both outcomes of `all-pairs`, in which every link of rank 2 takes three times as long.
pub fn all_pairs(ranks: usize) -> [Outcome; 2] {
    [(Measure::Latency, 8, 1e-6), (Measure::Rate, 1 << 20, 1e-4)].map(|(measure, size, usual)| {
        let pairs = (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to)));
        let pairs = pairs.filter(|(from, to)| from < to || (from > to && measure == Measure::Rate));
        let links = pairs.map(|(from, to)| {
            let spread = 1.0 + ((from * 31 + to * 17) % 97) as f64 / 1000.0;
            let time = usual * spread * if from == 2 || to == 2 { 3.0 } else { 1.0 };
            LinkOutcome {
                from,
                to,
                time,
                bytes_per_second: size as f64 / time,
                ..Default::default()
            }
        });
        let description = Description { links: Some(Links::All), ..Description::default() };
        Outcome { measure, description, links: links.collect(), ..point("all-pairs", size, usual) }
    })
}

/// Ten seconds of `ping-pong` under load, in the fourth of which `host` takes ten times as long.
pub fn over_time(host: &str) -> Outcome {
    let (hosts, start) = (vec!["node0".to_owned(), host.into()], |second| {
        format!("2027-01-02T12:00:0{second}.000Z")
    });
    let interval = |second: u8| {
        let speed = Speed::new(if second == 3 { 1e5 } else { 1e6 }, None);
        Interval {
            start: start(second),
            offset: second.into(),
            seconds: 1.0,
            intervals: 1,
            speed,
            worst: Worst { rank: 1, hosts: hosts.clone(), speed },
            tail: Some(Extremes { p99: 2e-5, p999: 3e-5, max: 4e-5 }),
            hosts: vec![Some(1e6), Some(speed.messages_per_second as f32)],
            ..Interval::default()
        }
    };
    let counters = vec![PortCounters {
        host: host.into(),
        adapter: "eth0".into(),
        bytes: 9,
        rises: [("rx_errors".into(), 7)].into(),
    }];
    let spell = Spell {
        start: start(3),
        offset: 3.0,
        seconds: 1.0,
        hosts: vec![host.into()],
        share: 0.1,
        worst: interval(3).speed,
        link_dropped: false,
        counters,
    };
    let outcome = with_figure(
        with_param(point("ping-pong", 8, 1e-6), "load", "incast"),
        &Figure::IMPACT,
        2.0,
    );
    Outcome {
        series: (0..10).map(interval).collect(),
        series_hosts: hosts.clone(),
        spells: vec![spell],
        spell_count: Some(1),
        figures_ci95: [("impact".into(), [1.5, 2.5])].into(),
        ..outcome
    }
}

/// A record with something for every report, whose times are `scale` times the model's.
pub fn everything(ranks: usize, scale: f64) -> Record {
    let mut results = Vec::new();
    for size in sizes() {
        let p50 = model(size) * scale;
        let (p99, p999, max) = (p50 * 1.8, (size < 1 << 16).then_some(p50 * 5.0), p50 * 6.0 + 4e-5);
        let tail = Some(Tail { operations: 10_000, p50, p99, p999, max });
        let outcome = Outcome { tail, ..point("ping-pong", size, p50) };
        results.push(with_figure(outcome, &JITTER, p50 / 4.0));
    }
    results.extend(sizes().map(|size| point("bandwidth", size, model(size) * scale * 0.6)));
    let senders = (1..ranks).map(|rank| (rank, &[0][..], if rank == 2 { 3e-6 } else { 1e-6 }));
    let senders: Vec<_> = senders.collect();
    for threads in [1, 2, 4, 8] {
        let outcome = point("fan-in", 8, scale * (4e-8 + 1e-7 / f64::from(threads)));
        results.push(with_ranks(with_param(outcome, "threads", threads), &senders));
    }
    for (mode, fixed, each) in [("zero-copy", 4e-7, 9e-8), ("copy-out", 1.2e-6, 2e-8)] {
        results.extend((1..=32).map(|chunks| {
            let seconds = scale * (fixed + each * f64::from(chunks));
            let mut outcome = point("scatter-gather", 4096, seconds);
            outcome.description.contest = Some(Contest {
                param: "mode".into(),
                sides: ["zero-copy".into(), "copy-out".into()],
                axes: vec!["chunks".into()],
                sized: "Records".into(),
            });
            with_param(with_param(outcome, "mode", mode), "chunks", chunks)
        }));
    }
    results.extend(all_pairs(ranks));
    results.push(skipped("write", "no RDMA device"));
    record(ranks, results)
}
