//! The result document: all that output code sees. Units are seconds and bytes.

mod description;
mod diagnosis;
mod series;

use std::collections::BTreeMap;

pub use description::{Better, Contest, Description, Figure, Links, Osu, OsuLayout, Unit};
pub use diagnosis::{
    Diagnosis, Direction, HostOutcome, PortCounters, Suspect, SuspectKind, UplinkOutcome,
};

pub use rankbench_common::options::Params;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
pub use series::{Extremes, Interval, Speed, Spell, Worst, WorstInterval};

/// The version of the document's layout that this build writes.
pub const FORMAT: u32 = 1;

/// Everything that one launch measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    /// False until the run has ended well.
    pub complete: bool,
    /// What ended an incomplete run, where rank 0 knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether the outcomes have their [`Description`]s. Loading a record adds those that it lacks.
    #[serde(default)]
    pub is_described: bool,
    pub run: Run,
    pub ranks: Vec<Rank>,
    pub results: Vec<Outcome>,
    #[serde(default)]
    pub suspects: Vec<Suspect>,
    /// The hosts to leave out so that no suspect is used, for `srun --exclude`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

/// How the run was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub command: Vec<String>,
    /// RFC 3339, in UTC.
    pub started: String,
    pub version: String,
    pub mpi: String,
    pub thread_level: String,
    pub seed: u64,
    /// The suite's name or plan file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// The steps of the run; a run of one pattern has one.
    pub steps: Vec<Step>,
}

/// One pattern with its options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// The step as a command line, from the pattern's name on.
    pub arguments: Vec<String>,
    /// What the figures time, in words.
    pub timed: String,
    pub complete: bool,
    /// What the step took, once it is complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
}

/// Where a rank ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rank {
    pub rank: usize,
    pub host: String,
    pub cpus: Vec<usize>,
}

/// What an outcome's `time` means.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    /// The time of one message or operation, one at a time.
    #[default]
    Latency,
    /// The longest time that any rank took, divided by all that was delivered.
    Rate,
}

/// The figures of one point. Pattern, transport, size and `params` identify it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub pattern: String,
    pub transport: String,
    pub size: u64,
    pub measure: Measure,
    #[serde(default)]
    pub params: Params,
    /// Choices that were made automatically.
    #[serde(default)]
    pub resolved: Params,
    /// The index into `run.steps`.
    #[serde(default)]
    pub step: usize,
    /// Why the point could not run; it then has no figures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    /// Of rates: all that was delivered over all timed seconds, stalls included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sustained_messages_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sustained_bytes_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tail: Option<Tail>,
    /// The bins that hold any of the operations that were timed singly, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub histogram: Vec<Bin>,
    #[serde(default)]
    pub samples: u64,
    /// What the timed samples took together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timed_seconds: Option<f64>,
    /// Payload messages or operations in the timed samples, over all ranks.
    #[serde(default)]
    pub messages: u64,
    /// Whether data was checked, and none was wrong.
    #[serde(default)]
    pub verified: bool,
    /// Messages or operations whose data was checked, timed or not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_messages: Option<u64>,
    /// Words from [`flag`].
    #[serde(default)]
    pub flags: Vec<String>,
    /// The median time in each round: the samples as far as a comparison needs them.
    #[serde(default)]
    pub round_medians: Vec<f64>,
    /// The rank with the longest median time, where several keep time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowest_rank: Option<usize>,
    #[serde(default)]
    pub description: Description,
    /// Further figures, by the keys that `description` explains.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "numbers")]
    pub figures: BTreeMap<String, f64>,
    /// The 95% intervals of those that have one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub figures_ci95: BTreeMap<String, [f64; 2]>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counters: Vec<Counter>,
    #[serde(default)]
    pub per_rank: Vec<RankOutcome>,
    /// Figures for single links, from a driver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkOutcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// Of a point that ran for a set time: its intervals, and the hosts that each has figures of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series: Vec<Interval>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series_hosts: Vec<String>,
    /// The worst spells in order of time, and how many there were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spells: Vec<Spell>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spell_count: Option<u64>,
}

/// JSON has null for a figure that is not finite, which must not cost the whole record.
fn numbers<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, f64>, D::Error> {
    let all = BTreeMap::<String, Option<f64>>::deserialize(from)?;
    Ok(all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

/// The role of a rank that takes no part.
pub const IDLE: &str = "idle";
/// The role of one that makes load, and the parameter that names the kind.
pub const LOAD: &str = "load";
/// The kind of a point whose load's hosts sleep.
pub const NO_LOAD: &str = "none";

/// The words in [`Outcome::flags`].
pub mod flag {
    /// The rounds disagree: the machine changed speed during the run.
    pub const UNSTABLE: &str = "unstable";
    /// The interval is missing, or wider than was asked for.
    pub const IMPRECISE: &str = "imprecise";
    /// The mean time is well above the median, for the job, a rank or a link.
    pub const STALLS: &str = "stalls";
    /// In some intervals of a timed run, some hosts were much slower than usual.
    pub const SPELLS: &str = "spells";
    /// Two busy threads were hardware threads of one core.
    pub const SHARED_CORE: &str = "shared-core";
    /// A thread that had a CPU of its own kept losing it to something else.
    pub const SHARED_CPU: &str = "shared-cpu";
    /// A machine had fewer CPUs than busy threads.
    pub const OVERSUBSCRIBED: &str = "oversubscribed";
    /// Some of the ranks that talk share a host.
    pub const SAME_HOST: &str = "same-host";
}

/// Seconds per message or operation, over the samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Time {
    pub mean: f64,
    pub median: f64,
    pub min: f64,
    pub max: f64,
    /// A 95% interval for the median within this launch; none under six rounds.
    pub ci95: Option<[f64; 2]>,
}

/// Quantiles of individually timed operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tail {
    pub operations: u64,
    pub p50: f64,
    pub p99: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub p999: Option<f64>,
    pub max: f64,
}

/// How many operations took `from` seconds or more, and less than `to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    pub from: f64,
    pub to: f64,
    pub operations: u64,
}

/// One rank's part in a point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankOutcome {
    pub rank: usize,
    pub role: String,
    /// Empty where a rank talks to all others, as in a collective.
    #[serde(default)]
    pub peers: Vec<usize>,
    /// What the rank sent or issued; for a rank that only receives, what it received.
    #[serde(default)]
    pub messages: u64,
    /// Seconds per message of this rank. None for a rank that idles or only lends its memory.
    pub time: Option<Time>,
    /// This rank's rate as a fraction of the sum over the ranks that compete with it.
    pub share: Option<f64>,
    /// Of rates: all of this rank's messages over all of its timed seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sustained_messages_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sustained_bytes_per_second: Option<f64>,
    /// How often the kernel took a CPU from one of the rank's threads in the timed samples.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub involuntary_switches: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_interval: Option<WorstInterval>,
}

/// The figure of one link: half a round trip, or the time per message from `from` to `to`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkOutcome {
    pub from: usize,
    pub to: usize,
    /// The median sample, and its bandwidth.
    pub time: f64,
    pub bytes_per_second: f64,
    /// The rest are of rates only. This is the time of the quickest sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best_time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sustained_messages_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sustained_bytes_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// Of either measure: the time where nothing disturbed it, if it had to be measured again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alone_time: Option<f64>,
    /// Limits pass it over: a slow host or uplink stands for it, or too many links were slow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unjudged: bool,
}

/// An event count over the timed samples, summed over the ranks that read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    pub name: String,
    pub unit: Option<String>,
    pub total: Option<f64>,
    pub per_message: Option<f64>,
    pub per_second: Option<f64>,
    /// Why there is no count.
    pub unavailable: Option<String>,
}

/// One limit applied to one point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// The index into `results`.
    pub result: usize,
    /// The limit in words, such as `latency < 2 us`.
    pub limit: String,
    pub passed: bool,
    /// The worst figure among the headline and the pairs, with its unit.
    pub worst: String,
    /// The same before the point was measured again, if it missed this limit at first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_worst: Option<String>,
    /// The hosts of the pairs that missed the limit or, if none did, of the worst pair.
    pub hosts: Vec<String>,
}

impl Record {
    /// Whether a limit was missed or a suspect named.
    pub fn has_findings(&self) -> bool {
        !self.suspects.is_empty() || self.checks.iter().any(|check| !check.passed)
    }

    /// Puts `suspects` in the place of those that came from the same `result`.
    pub fn blame(&mut self, result: Option<usize>, suspects: &[Suspect]) {
        self.suspects.retain(|it| it.result.is_none() || it.result != result);
        self.suspects.extend(suspects.iter().map(|it| Suspect { result, ..it.clone() }));
        self.exclude = crate::verdict::exclusion(self);
    }

    /// The name of the host on which `rank` ran.
    pub fn host(&self, rank: usize) -> &str {
        self.ranks.get(rank).map_or("?", |rank| &rank.host)
    }
}

impl LinkOutcome {
    /// The time per message that the link is judged by: for a rate, the sustained one.
    pub fn judged_time(&self) -> f64 {
        self.sustained_messages_per_second.map_or(self.time, f64::recip)
    }
}

impl Outcome {
    /// `params` as `name=value` words.
    pub fn param_words(&self) -> Vec<String> {
        let word = |(name, value)| format!("{name}={}", plain(value));
        self.params.iter().map(word).collect()
    }

    /// The same in brackets, to follow other words.
    pub(crate) fn bracketed_params(&self) -> String {
        let params = self.param_words().join(" ");
        if params.is_empty() { params } else { format!(" ({params})") }
    }

    /// The point in one line, for messages.
    pub fn label(&self) -> String {
        let size = crate::units::bytes(self.size);
        format!("{} on {}, {size}{}", self.pattern, self.transport, self.bracketed_params())
    }

    /// The value of a figure that this outcome describes and has measured.
    pub fn figure(&self, figure: &Figure) -> Option<f64> {
        let is_it = |it: &&Figure| it.key == figure.key && it.unit == figure.unit;
        self.description.figures.iter().find(is_it)?;
        self.figures.get(&*figure.key).copied().filter(|value| value.is_finite())
    }

    /// Whether other ranks made load meanwhile.
    pub fn is_loaded(&self) -> bool {
        self.params.get(LOAD).is_some_and(|kind| kind != NO_LOAD)
    }

    pub fn has_flag(&self, word: &str) -> bool {
        self.flags.iter().any(|flag| flag == word)
    }
}

/// A setting's value without JSON's quotes.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
