//! How soon and how surely the verdicts come.

use itertools::Itertools;
use rankbench::report::compare::compare;

use crate::Bench;
use crate::support::{across_hosts, spied};

/// All-pairs on eight test hosts, one of them shaped, against a launch for each pair.
pub fn slow_host(bench: &Bench) {
    let timed = |command: &str, status| {
        let shape = "on node3 tc qdisc add dev eth0 root tbf rate 200mbit burst 64kb latency 20ms";
        let script = format!("{shape}; TIMEFORMAT=%R; time {{ {command}; }} >/dev/null 2>&1");
        let ran = bench.scratch.on_hosts(8, &script).expect("test hosts").exited(status);
        ran.stderr.trim().parse::<f64>().unwrap()
    };
    let launch = across_hosts(2);
    // The same figures as all-pairs takes, with as few samples, so that only the method differs.
    let each = |[a, b]: [usize; 2]| {
        format!(
            "echo -e 'node{a}\\nnode{b}' >pair; HOSTFILE=pair; MPICH_HOSTFILE=pair; {launch} rankbench all-pairs"
        )
    };
    let per_pair = (1..=8).array_combinations().map(each).join("; ");
    bench.race(
        "all-pairs, a launch for each pair",
        || timed(&format!("{} rankbench all-pairs", across_hosts(8)), 3),
        || timed(&per_pair, 0),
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
