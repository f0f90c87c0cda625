//! Seeded random combinations of valid options, each with the count that it must report.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_mt::Mt64;

use super::{Scratch, collectives};

struct Draw {
    random: Mt64,
    transport: &'static str,
    ranks: u64,
    keys: String,
}

impl Draw {
    /// Sets `key` to one of `values`.
    fn set<T: Copy + ToString>(&mut self, key: &str, values: &[T]) -> T {
        let value = *values.choose(&mut self.random).unwrap();
        self.keys += &format!("{key} = \"{}\"\n", value.to_string());
        value
    }

    fn windowing(&mut self, is_one_sided: bool) {
        self.set("window", &[1, 2, 5, 16, 64]);
        self.set("buffers", &["reuse", "rotate"]);
        if self.transport == "verbs" {
            self.set("post-list", &[1, 3, 16, 100]);
            self.set("queue-pairs", &[1, 1, 2, 3, 7]);
        }
        if self.transport == "verbs" || is_one_sided {
            self.set("signal-every", &[1, 4, 7, 100]);
        }
    }

    fn threads(&mut self) -> u64 {
        if self.transport == "mpi" {
            self.set("communicator", &["shared", "per-thread"]);
        }
        self.set("threads", &[1, 1, 2, 3])
    }

    /// How many threads are at the centre, and how many outside it.
    fn fan(&mut self) -> (u64, u64) {
        let (threads, mode) =
            (self.threads(), self.set("receiver-mode", &["threads", "processes"]));
        let centres = self.set(
            "receivers",
            &(1..if mode == "threads" { 4 } else { self.ranks }).collect::<Vec<_>>(),
        );
        self.windowing(false);
        (centres, (self.ranks - if mode == "threads" { 1 } else { centres }) * threads)
    }

    fn probe(&mut self) -> u64 {
        let can_match = ["mpi", "psm2"].contains(&self.transport);
        if !can_match || self.set("strategy", &["mprobe", "locked", "bounded"]) == "bounded" {
            self.set("bound", &[1, 64, 8192]);
        }
        if can_match {
            self.set("match", &["any", "source", "tag", "exact"]);
        }
        self.set("nonblocking", &[false, true]);
        self.set("size-dist", &["fixed", "uniform", "zipf"]);
        if self.set("measure", &["rate", "latency"]) == "rate" {
            self.fan().1
        } else {
            self.ranks / 2 * 2 * self.threads()
        }
    }

    fn one_sided(&mut self, pattern: &str) -> u64 {
        if pattern != "read" {
            self.set("persist", &["none", "read", "target"]);
        }
        if !["read", "write"].contains(&pattern) {
            self.set("contention", &["none", "all", "3"]);
        }
        if self.set("access", &["sequential", "random", "zipf"]) != "sequential" {
            self.set("region", &["2M", "3000000"]);
        }
        if pattern == "write" && self.transport == "verbs" {
            self.set("immediate", &[false, true]);
        }
        if self.set("measure", &["rate", "rate", "latency"]) == "rate" {
            self.windowing(true);
            if ["read", "write"].contains(&pattern) && self.set("bidirectional", &[false, true]) {
                return self.ranks / 2 * 2 * self.set("threads", &[1, 1, 2, 3]);
            }
        }
        let targets = self.set("targets", &(1..self.ranks).collect::<Vec<_>>());
        (self.ranks - targets) * self.set("threads", &[1, 1, 2, 3])
    }

    /// Draws a step, and gives the messages of one of its steps in each of its points.
    fn pattern(&mut self) -> Vec<u64> {
        let mut patterns = vec![
            "ping-pong",
            "bandwidth",
            "fan-in",
            "fan-out",
            "probe",
            "probe",
            "probe",
            "all-pairs",
            "bisection",
        ];
        if ["mpi", "verbs"].contains(&self.transport) {
            patterns.extend(["write", "read", "cas", "fetch-add", "scatter-gather"]);
        }
        patterns.extend(collectives().choose(&mut self.random).filter(|_| self.transport == "mpi"));
        let (pattern, ranks) = (self.set("pattern", &patterns), self.ranks);
        match pattern {
            "barrier" | "cas" | "fetch-add" => 0,
            _ if pattern.contains("reduce") => self.set("sizes", &[0, 4, 3000, 70_000]),
            "scatter-gather" => self.set("sizes", &[0, 3, 128, 3000]),
            _ => self.set("sizes", &[0, 1, 3, 8, 64, 237, 3000, 9000, 70_000]),
        };
        if ["bandwidth", "all-pairs", "bisection", "scatter-gather"].contains(&pattern) {
            self.windowing(false);
        }
        if ["ping-pong", "bandwidth"].contains(&pattern) {
            self.set("pairing", &["halves", "neighbours", "random"]);
        }
        let pairs = ranks / 2;
        vec![match pattern {
            "ping-pong" => 2 * pairs * self.threads(),
            "bandwidth" => {
                pairs * self.threads() * (1 + u64::from(self.set("bidirectional", &[false, true])))
            }
            "fan-in" => self.fan().1,
            "fan-out" => self.fan().0,
            "probe" => self.probe(),
            "all-pairs" => return vec![ranks * (ranks - 1); 2],
            "bisection" => pairs * self.set("pairings", &[1, 3]),
            "scatter-gather" => {
                self.set("mode", &["zero-copy", "copy-out"]);
                self.set("chunks", &[1, 2, 7, 29]);
                self.set("deltas", &[0, 3]);
                self.set("access", &["random", "zipf"]);
                self.set("region", &["1M"]);
                ranks - 1
            }
            _ if collectives().contains(&pattern) => ranks,
            _ => self.one_sided(pattern),
        }]
    }
}

/// Runs `steps` combinations in one launch. `$CAMPAIGN_SEED` and `$CAMPAIGN_SCALE` ask for others
/// and for more.
pub fn run(transport: &'static str, ranks: u64, steps: u64) {
    let setting = |name, default| {
        std::env::var(name).map_or(default, |text: String| text.parse::<u64>().unwrap())
    };
    let random = Mt64::new(setting("CAMPAIGN_SEED", 1) * 100 + ranks);
    let (mut draw, mut expected) = (Draw { random, transport, ranks, keys: String::new() }, vec![]);
    for _ in 0..steps * setting("CAMPAIGN_SCALE", 1) {
        draw.keys += "\n[[step]]\n";
        draw.set("transport", &[transport]);
        let per_step = draw.pattern();
        let few = draw.keys.rsplit("[[step]]").next().is_some_and(|step| {
            collectives().iter().any(|name| step.contains(&format!("\"{name}\"")))
        });
        let messages = if few {
            draw.set("messages", &[1, 3])
        } else {
            draw.set("messages", &[1, 2, 7, 64, 100])
        };
        let reps = draw.random.random_range(1..3);
        draw.set("reps", &[reps]);
        expected.extend(per_step.into_iter().map(|each| each * messages * reps));
    }
    let scratch = Scratch::new();
    scratch.write("plan.toml", &draw.keys);
    let ran = scratch.launch(
        ranks as usize,
        "suite plan.toml --thread-level multiple --timeout 30s --json r.json",
    );
    // With fixed work as small as this, all-pairs may take noise for a slow link.
    assert!([0, 3].contains(&ran.status), "{}", ran.stderr);
    let record = scratch.record("r.json");
    assert!(record.complete);
    assert_eq!(record.results.len(), expected.len());
    for (outcome, messages) in record.results.iter().zip(expected) {
        let step = record.run.steps[outcome.step].arguments.join(" ");
        assert_eq!((outcome.verified, outcome.messages), (true, messages), "{ranks} ranks: {step}");
        assert!(outcome.time.is_some_and(|time| time.min > 0.0 && time.max < 60.0), "{step}");
    }
}
