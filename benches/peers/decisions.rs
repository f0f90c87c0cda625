//! How soon and how surely the verdicts come.

use itertools::Itertools;
use rankbench::report::compare::compare;

use crate::Bench;
use crate::support::{across_hosts, spied};

/// All-pairs on eight test hosts, one of them shaped, against a launch for each pair at one size.
/// A launch is timed until its answer is printed: Open MPI lingers for 2 s after exit status 3.
pub fn slow_host(bench: &Bench) {
    const PRELUDE: &str = "on node3 tc qdisc add dev eth0 root tbf rate 200mbit burst 64kb latency 20ms
        until_prints() { s=$EPOCHREALTIME; \"${@:2}\" | { grep -q \"$1\" && echo $s $EPOCHREALTIME; cat >/dev/null; }; }";
    let timed = |commands: Vec<String>| {
        let ran = bench
            .scratch
            .on_hosts(8, &format!("{PRELUDE}\n{}", commands.join("\n")))
            .expect("test hosts");
        let times =
            ran.stdout.split_whitespace().map(|time| time.parse::<f64>().unwrap()).collect_vec();
        assert_eq!(times.len(), 2 * commands.len(), "{ran:?}");
        times.iter().tuples().map(|(start, end)| end - start).sum()
    };
    let one_pair = |[a, b]: [usize; 2]| {
        let launch =
            format!("{} rankbench bandwidth --sizes 256K --bidirectional", across_hosts(2));
        format!(
            "echo -e 'node{a}\\nnode{b}' >pair; HOSTFILE=pair; MPICH_HOSTFILE=pair; until_prints '256 KiB' {launch}"
        )
    };
    let all_pairs =
        format!("until_prints 'Suspect: node3' {} rankbench all-pairs", across_hosts(8));
    bench.race(
        "all-pairs, a launch for each pair",
        || timed(vec![all_pairs.clone()]),
        || timed((1..=8).array_combinations().map(one_pair).collect()),
    );
}

/// Comparisons of five launches a side, with nothing changed and with a 20% slowdown.
pub fn error_rates(bench: &Bench) {
    let launch = |slowdown: f64| {
        let spy = spied(&format!("SPY_SLOWDOWN={slowdown}"));
        bench
            .scratch
            .run(&format!("{} {spy} rankbench ping-pong --json -", bench.mpirun(2, 1)))
            .record()
    };
    let (mut alarms, mut catches) = (0, 0);
    for _ in 0..bench.runs {
        let (old, same, slow): (Vec<_>, Vec<_>, Vec<_>) =
            (0..5).map(|_| (launch(0.0), launch(0.0), launch(0.2))).multiunzip();
        alarms += usize::from(compare(&old, &same, 0.05).unwrap().regressed());
        catches += usize::from(compare(&old, &slow, 0.05).unwrap().regressed());
    }
    println!(
        "in {} comparisons each: {alarms} false alarms; the slowdown was caught {catches} times",
        bench.runs
    );
}
