//! What a rank tells rank 0 of a point. No raw sample is in it.

use serde::{Deserialize, Serialize};

use crate::host::counters::{self, Reading};
use crate::host::cpus::Usage;
use crate::record::Time;
use crate::stats::TailCounts;

/// A rank's part, as far as the record tells of it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Role {
    pub name: String,
    pub peers: Vec<usize>,
    pub keeps_time: bool,
    pub competes: bool,
    /// The peer that times this rank's messages as they arrive, where none are acknowledged.
    pub timed_by: Option<usize>,
}

/// What passes find besides samples. Those of threads, ranks and visits add up.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub readings: Vec<Reading>,
    /// Stays with its rank.
    #[serde(skip)]
    pub usage: Usage,
    pub tail: TailCounts,
    /// The nanoseconds of the slowest iteration.
    pub longest: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RankReport {
    pub role: Role,
    pub messages: u64,
    pub time: Option<Time>,
    /// Messages a second, where that is what is measured.
    pub sustained: Option<f64>,
    pub usage: Usage,
    pub findings: Findings,
}

impl Findings {
    pub fn merge(&mut self, other: Self) {
        counters::merge(&mut self.readings, other.readings);
        self.usage.add(other.usage);
        self.tail.merge(other.tail);
        self.longest = self.longest.max(other.longest);
    }
}
