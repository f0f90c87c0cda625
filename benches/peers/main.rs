//! Alternates rankbench with its peers, and prints the median ratio of their speeds.
//! `scripts/bench` builds and runs it.

mod agreement;
mod bare;
mod decisions;
mod diagnose;
mod imb;
mod instructions;
mod lab;
mod osu;
mod over_time;
mod scale;
#[path = "../../tests/support/mod.rs"]
mod support;

use rankbench::stats::median;
use rankbench::units::number;
use support::Scratch;

type Group = (&'static str, fn(&Bench));

const GROUPS: [Group; 18] = [
    ("core", bare::core),
    ("tcp", bare::tcp),
    ("wide", bare::wide),
    ("crowded", bare::crowded),
    ("osu", osu::run),
    ("imb", imb::run),
    ("timed", scale::timed),
    ("lab", lab::run),
    ("instructions", instructions::run),
    ("hosts", decisions::slow_host),
    ("diagnose", diagnose::planted),
    ("fat-tree", diagnose::simulated),
    ("soak", over_time::soak),
    ("duration", over_time::cost),
    ("load", over_time::load),
    ("compare", decisions::error_rates),
    ("scale", scale::run),
    ("pool", scale::pool),
];

pub struct Bench {
    runs: usize,
    /// Only cases whose names have all of these words.
    filter: Vec<String>,
    scratch: Scratch,
}

impl Bench {
    fn wants(&self, name: &str) -> bool {
        self.filter.iter().all(|word| name.contains(word))
    }

    /// Each closure gives seconds: per message, or of a whole command.
    fn race(&self, name: &str, ours: impl Fn() -> f64, peer: impl Fn() -> f64) {
        if !self.wants(name) {
            return;
        }
        static TITLES: std::sync::Once = std::sync::Once::new();
        TITLES.call_once(|| println!("{:>71} {:>12} {:>12}", "speed (quartiles)", "ours", "peer"));
        // Who goes first alternates too.
        let pair = |run: usize| {
            if run.is_multiple_of(2) {
                (ours(), peer())
            } else {
                let first = peer();
                (ours(), first)
            }
        };
        let (ours, peer): (Vec<_>, Vec<_>) = (0..self.runs).map(pair).unzip();
        let mut ratios: Vec<_> = ours.iter().zip(&peer).map(|(ours, peer)| peer / ours).collect();
        ratios.sort_by(f64::total_cmp);
        let [low, high] = [self.runs / 4, self.runs - 1 - self.runs / 4].map(|index| ratios[index]);
        let [ratio, ours, peer] = [ratios, ours, peer].map(|values| median(&values).unwrap());
        let time = |seconds: f64| {
            if seconds > 0.1 {
                format!("{} s", number(seconds))
            } else {
                format!("{} µs", number(seconds * 1e6))
            }
        };
        println!(
            "{name:<52} {ratio:>6.2} ({low:.2}-{high:.2}) {:>12} {:>12}",
            time(ours),
            time(peer)
        );
    }

    /// A launcher that binds ranks to cores where each can have one.
    fn mpirun(&self, ranks: usize, threads: usize) -> String {
        let fits = ranks * threads <= std::thread::available_parallelism().unwrap().get();
        // Open MPI is told to yield only when it counts too many ranks; threads it cannot see.
        let yields = if fits { "" } else { "OMPI_MCA_mpi_yield_when_idle=1" };
        format!(
            "{yields} {} --bind-to {}",
            support::mpirun(ranks),
            if fits && threads == 1 { "core" } else { "none" }
        )
    }

    /// The seconds per message of a run with one point.
    fn ours(&self, mpirun: &str, arguments: &str) -> f64 {
        let record = self.scratch.run(&format!("{mpirun} rankbench {arguments} --json -")).record();
        record.results[0].time.unwrap().median
    }

    /// A column of the last line that starts with a number.
    fn figure(&self, command: &str, column: usize) -> f64 {
        let output = self.scratch.run(command).exited(0).stdout;
        let mut rows = output.lines().map(|line| {
            line.split_whitespace().map_while(|word| word.parse().ok()).collect::<Vec<f64>>()
        });
        rows.rfind(|row| !row.is_empty()).unwrap_or_else(|| panic!("no figures in {output}"))
            [column]
    }

    fn wall(&self, command: &str) -> f64 {
        self.scratch.run(command).exited(0).seconds
    }
}

fn main() {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let group = words.next().unwrap_or("core".into());
    let Some((_, run)) = GROUPS.into_iter().find(|(name, _)| *name == group) else {
        eprintln!(
            "there is no group '{group}'; give one of {}",
            GROUPS.map(|(name, _)| name).join(", ")
        );
        std::process::exit(2);
    };
    let runs = std::env::var("RUNS").ok().and_then(|runs| runs.parse().ok()).unwrap_or(9).max(1);
    println!("{group}: {runs} runs");
    run(&Bench { runs, filter: words.collect(), scratch: Scratch::new() });
}
