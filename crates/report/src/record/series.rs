//! A point over time: its intervals, and the spells that stood out.

use serde::{Deserialize, Serialize};

use super::diagnosis::PortCounters;

/// A figure of an interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Speed {
    /// For a latency, one over it. Zero if nothing arrived.
    pub messages_per_second: f64,
    /// Of a latency: its mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// Of a rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
}

/// The slowest operations of a latency, in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extremes {
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

/// One interval, or several old ones that were merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interval {
    /// RFC 3339, in UTC.
    pub start: String,
    /// The seconds since the point began, and those that it lasted.
    pub offset: f64,
    pub seconds: f64,
    /// How many it stands for.
    pub intervals: u64,
    /// The whole job's, over all of it.
    #[serde(flatten)]
    pub speed: Speed,
    /// Of several: the job's in the worst.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lowest: Option<Speed>,
    pub worst: Worst,
    /// The greatest that any rank had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tail: Option<Extremes>,
    /// For each of the outcome's `series_hosts`, the messages a second of its slowest rank.
    pub hosts: Vec<Option<f32>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub counters: Vec<PortCounters>,
}

/// The slowest rank of an interval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worst {
    pub rank: usize,
    /// Its own, and its peer's if it has only one.
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub speed: Speed,
}

/// A rank's slowest interval, and the greatest tail that it had in any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorstInterval {
    pub start: String,
    #[serde(flatten)]
    pub speed: Speed,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tail: Option<Extremes>,
}

/// Intervals in a row in which some hosts were much slower than usual, or lost their link.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spell {
    pub start: String,
    pub offset: f64,
    pub seconds: f64,
    pub hosts: Vec<String>,
    /// The share of its usual speed that the slowest rank had in its worst interval, and that speed.
    pub share: f64,
    pub worst: Speed,
    /// Whether a port says that its link went down.
    pub link_dropped: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub counters: Vec<PortCounters>,
}

impl Speed {
    /// A rate has `bytes` in each message, and a latency none.
    pub fn new(messages_per_second: f64, bytes: Option<f64>) -> Self {
        Self {
            messages_per_second,
            time: (bytes.is_none() && messages_per_second > 0.0).then(|| 1.0 / messages_per_second),
            bytes_per_second: bytes.map(|bytes| bytes * messages_per_second),
        }
    }

    /// The time of one message.
    pub fn seconds(self) -> f64 {
        self.messages_per_second.recip()
    }
}

impl Extremes {
    /// The greater of each figure.
    pub fn greatest(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).reduce(|a, b| Self {
            p99: a.p99.max(b.p99),
            p999: a.p999.max(b.p999),
            max: a.max.max(b.max),
        })
    }
}

impl Spell {
    /// Orders spells: the seconds of work that it cost, where a lost link counts as one at least.
    pub fn weight(&self) -> f64 {
        (self.seconds * (1.0 - self.share)).max(0.0) + f64::from(self.link_dropped)
    }
}

impl Interval {
    /// The whole job's figure in the worst of the intervals that this stands for.
    pub fn lowest(&self) -> Speed {
        self.lowest.unwrap_or(self.speed)
    }
}
