//! Against the OSU programs in the folder that `$OSU` names.

use itertools::Itertools;
use rankbench::record::Record;
use rankbench::stats::median;

use crate::Bench;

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
        agreement(name, &(0..bench.runs).map(launch).collect_vec());
    }
}

/// For each size, the median ratio of speeds, and how much each tool varies between launches.
fn agreement(name: &str, launches: &[(Record, String)]) {
    let theirs = |table: &str, size: u64| {
        let row = table
            .lines()
            .map(|line| line.split_whitespace().collect_vec())
            .find(|row| row.first() == Some(&&*size.to_string()));
        let figure: f64 = row?[1].parse().ok()?;
        Some(if name.ends_with("bw") { size as f64 / figure / 1e6 } else { figure / 1e6 })
    };
    let spread = |times: &[f64]| {
        let middle = median(times).unwrap();
        median(&times.iter().map(|time| (time / middle - 1.0).abs()).collect_vec()).unwrap()
    };
    let (mut ratios, mut spreads) = (vec![], [vec![], vec![]]);
    for (index, size) in launches[0].0.results.iter().map(|outcome| outcome.size).enumerate() {
        let pair = |(record, table): &(Record, String)| {
            let outcome = &record.results[index];
            let own = outcome.figures.get(rankbench::record::figure::RANK_MEAN_SECONDS).copied();
            Some((own.unwrap_or(outcome.time?.median), theirs(table, size)?))
        };
        let (ours, osu): (Vec<_>, Vec<_>) = launches.iter().filter_map(pair).unzip();
        let Some(ratio) =
            median(&ours.iter().zip(&osu).map(|(ours, osu)| osu / ours).collect_vec())
        else {
            continue;
        };
        ratios.push((size, ratio));
        spreads.iter_mut().zip([ours, osu]).for_each(|(all, times)| all.push(spread(&times)));
    }
    let middle = median(&ratios.iter().map(|it| it.1).collect_vec()).unwrap();
    let [ours, osu] = spreads.map(|all| 100.0 * median(&all).unwrap());
    let apart = ratios
        .iter()
        .filter(|(_, ratio)| (ratio - 1.0).abs() > 0.05)
        .map(|(size, ratio)| format!("{size} B {ratio:.2}"));
    println!(
        "{name}: speed {middle:.2} at the median size; launches vary by {ours:.1}% here, {osu:.1}% there"
    );
    println!("  over 5% apart, of {} sizes: {}", ratios.len(), apart.collect_vec().join(", "));
}
