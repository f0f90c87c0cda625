//! Timed runs and load, against test hosts whose faults and cables are known.

use itertools::Itertools;
use rankbench::record::{Figure, Outcome, Record};
use rankbench::stats::median;

use crate::Bench;
use crate::support::fat_tree::soak_campaign;
use crate::support::planted::{blamed, run};
use crate::support::{across_hosts, payload};

/// Once the run has an interval, node3 is ten times slower for 2 s in every 20.
const FLAKY: &str =
    "rm -f spells; (until grep -qs series r.json; do sleep 0.05; done; sleep 3; while true; do
    cable node3 out 10; cable node3 in 10; date +%s.%N >>spells; sleep 2
    cable node3 out 100; cable node3 in 100; date +%s.%N >>spells; sleep 18
done) &>/dev/null &\ntrue";

fn range(values: &[f64]) -> String {
    let (low, high) = values.iter().copied().minmax_by(f64::total_cmp).into_option().unwrap();
    format!("{:.3} ({low:.3} to {high:.3})", median(values).unwrap())
}

/// The furthest that a start or an end of node3's spells is from the truth.
fn error(outcome: &Outcome, truth: &str) -> Option<f64> {
    let own =
        outcome.spells.iter().filter(|it| it.hosts.contains(&"node3".into()) && it.share < 0.5);
    let ends = own.flat_map(|it| {
        let start = humantime::parse_rfc3339(&it.start)
            .unwrap()
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap();
        [0.0, it.seconds].map(|later| start.as_secs_f64() + later)
    });
    let ends = ends.collect_vec();
    let errors = ends
        .iter()
        .zip(truth.lines())
        .map(|(end, truth)| (end - truth.parse::<f64>().unwrap()).abs());
    errors.reduce(f64::max).filter(|_| ends.len() == truth.lines().count())
}

pub fn soak(bench: &Bench) {
    const FABRIC: (&str, usize) = ("--leaves 2 --cable 100 --uplink 200", 4);
    for (name, command) in [
        ("soak", "suite soak"),
        ("bandwidth", "bandwidth --sizes 256K --limit 'bandwidth > 50 Mbit/s'"),
    ] {
        let launch = |setup, seconds, number| {
            let arguments = format!(
                "{command} --duration {seconds}s --seed {number} --transport {}",
                ["mpi", "tcp"][number % 2]
            );
            run(&bench.scratch, FABRIC, &format!("export ORDER={number}\n{setup}"), &arguments)
                .expect("test hosts")
        };
        if bench.wants(&format!("{name} flaky")) {
            let errors = (0..bench.runs).filter_map(|number| {
                let (ran, record) = launch(FLAKY, 28, number);
                let is_named = match name {
                    "soak" => {
                        blamed(&record).iter().map(|it| it.starts_with("host node3")).eq([true])
                    }
                    _ => {
                        record.checks[0].hosts.len() == 2
                            && record.checks[0].hosts.contains(&"node3".into())
                    }
                };
                let error = error(&record.results[0], &bench.scratch.text("spells"))
                    .filter(|_| is_named && ran.status == 3);
                if error.is_none() {
                    eprintln!("{}", ran.stdout);
                }
                error
            });
            let errors = errors.collect_vec();
            println!(
                "{name}, flaky: right in {} of {}; times off by {} s",
                errors.len(),
                bench.runs,
                range(&errors)
            );
        }
        if bench.wants(&format!("{name} steady")) {
            let runs = (0..bench.runs).map(|number| launch("", 10, number)).collect_vec();
            let flows = if name == "soak" { 1.0 } else { 2.0 };
            let shares = runs.iter().map(|it| {
                it.1.results[0].sustained_bytes_per_second.unwrap() / flows / payload(100.0)
            });
            let (passed, spells) = (
                runs.iter().filter(|it| it.0.status == 0).count(),
                runs.iter().map(|it| it.1.results[0].spells.len()).sum::<usize>(),
            );
            println!(
                "{name}, steady: {passed} of {} passed, with {spells} spells; {} of the cable",
                bench.runs,
                range(&shares.collect_vec())
            );
        }
    }
    for (hosts, designs) in
        [(8, 540), (16, 540), (128, 108)].into_iter().filter(|_| bench.wants("simulated"))
    {
        let [found, wrong, alarms] = soak_campaign(hosts, 18_000..18_000 + designs);
        println!(
            "simulated, {hosts} hosts: {found} of {designs} found, {wrong} with another part blamed, {alarms} false alarms"
        );
    }
}

/// All that a timed run delivers over all its seconds, against one batch of as many messages.
pub fn cost(bench: &Bench) {
    let (mpirun, pauses) = (bench.mpirun(2, 1), std::cell::RefCell::new(vec![]));
    for (pattern, size) in
        itertools::iproduct!(["ping-pong", "bandwidth --window 64"], ["8", "4K", "1M"])
    {
        let command = |options: &str| {
            let arguments = format!("{pattern} --sizes {size} {options} --json r.json");
            bench.scratch.run(&format!("{mpirun} rankbench {arguments}")).exited(0);
            bench.scratch.record("r.json").results.remove(0)
        };
        let name = format!("{pattern}, {size}: timed, one long batch");
        let timed = || {
            let outcome = command("--duration 2s");
            let seconds = outcome.series.iter().map(|it| it.seconds).sum::<f64>();
            pauses.borrow_mut().push(100.0 * (1.0 - outcome.timed_seconds.unwrap() / seconds));
            seconds / outcome.messages as f64
        };
        let count = std::cell::LazyCell::new(|| (1.0 / timed()) as u64);
        bench.race(&name, timed, || {
            let outcome = command(&format!("--messages {} --reps 1", *count));
            outcome.timed_seconds.unwrap() / outcome.messages as f64
        });
    }
    println!("between batches: {} % of the time", range(&pauses.take()));
}

fn on_fabric(bench: &Bench, fabric: &str, hosts: usize, arguments: &str) -> (f64, Record) {
    let launch = across_hosts(hosts);
    let command = format!("OMPI_MCA_osc=pt2pt {launch} rankbench {arguments} --json r.json");
    let ran = bench.scratch.on_fabric(fabric, hosts, &command).expect("test hosts").exited(0);
    (ran.seconds, bench.scratch.record("r.json"))
}

pub fn load(bench: &Bench) {
    const THIN: &str = "--leaves 2 --cable 100 --uplink 100";
    bench.scratch.write("plan.toml", "[[step]]\npattern = 'bandwidth'\nsizes = '64K'\n[[step]]\npattern = 'ping-pong'\nsizes = 8");
    for (name, hosts) in [("a shared uplink", "node2,node4"), ("other cables", "node3,node4")]
        .into_iter()
        .filter(|it| bench.wants(it.0))
    {
        let arguments = format!("suite plan.toml --load alltoall --load-hosts {hosts}");
        let runs =
            (0..bench.runs).map(|_| on_fabric(bench, THIN, 4, &arguments).1.results).collect_vec();
        let of = |figure: fn(&[Outcome]) -> Option<f64>| {
            range(&runs.iter().filter_map(|it| figure(it)).collect_vec())
        };
        println!(
            "{name}: bandwidth keeps {}; latency gains {} ms",
            of(|it| Some(it[1].figure(&Figure::IMPACT)?.recip())),
            of(|it| Some(1e3 * (it[3].time?.median - it[2].time?.median)))
        );
    }
    if bench.wants("congestion") {
        let runs = (0..bench.runs).map(|_| {
            on_fabric(bench, "--leaves 2 --cable 100 --uplink 200", 10, "suite congestion")
        });
        println!("suite congestion on ten hosts: {} s", range(&runs.map(|it| it.0).collect_vec()));
    }
}
