//! What a diagnosis has measured, and whom it blames.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A part of the cluster that is at fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Suspect {
    /// Only those to blame: one host, the hosts behind a switch, or the two ends.
    pub hosts: Vec<String>,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<SuspectKind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub adapters: Vec<String>,
    /// Of a pair, `out` is from the first host to the second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<Direction>,
    /// What to do next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    /// Of its slowest flow, alone; for a latency, one over it. Zero if it is dead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages_per_second: Option<f64>,
    /// The index into `results` of the point that found it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SuspectKind {
    Group,
    Host,
    Pair,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    Out,
    In,
    #[default]
    Both,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Diagnosis {
    pub rounds: usize,
    /// The relative standard deviation of one flow's figure.
    pub noise: f64,
    /// The smallest share of its speed that a host could have lost and been named.
    pub smallest_loss: Option<f64>,
    /// What the hosts of a typical sound leaf could send, over what its uplink carries.
    pub oversubscription: Option<f64>,
    pub hosts: Vec<HostOutcome>,
    pub uplinks: Vec<UplinkOutcome>,
    pub counters: Vec<PortCounters>,
    /// What was covered, and what could not be seen.
    pub notes: Vec<String>,
}

/// One direction of one adapter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostOutcome {
    pub host: String,
    pub adapter: Option<String>,
    pub direction: Direction,
    /// Where nothing disturbed it: the seconds of a message, and its bandwidth.
    pub time: Option<f64>,
    pub bytes_per_second: Option<f64>,
    /// The mean of its flows across a loaded fabric.
    pub loaded_bytes_per_second: Option<f64>,
    /// The share of the packets of its undisturbed flows that were sent again.
    pub resent: Option<f64>,
    pub is_suspect: bool,
}

/// What one direction of a leaf's uplink carried with a flow for each of so many hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UplinkOutcome {
    pub leaf: String,
    pub adapter: Option<String>,
    pub direction: Direction,
    pub hosts: usize,
    pub bytes_per_second: f64,
    pub is_suspect: bool,
}

/// The counters of an interface or a port that rose, by the kernel's names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortCounters {
    pub host: String,
    pub adapter: String,
    /// Sent and received.
    pub bytes: u64,
    pub rises: BTreeMap<String, u64>,
}

impl PortCounters {
    /// Adds up the counts of each adapter, and keeps the adapters with the most rises.
    pub fn sum(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        const MOST_ADAPTERS: usize = 8;
        let mut sums = indexmap::IndexMap::<_, Self>::new();
        for Self { host, adapter, bytes, rises } in all {
            let key = (host.clone(), adapter.clone());
            let sum = sums.entry(key).or_insert(Self { host, adapter, ..Self::default() });
            sum.bytes = sum.bytes.saturating_add(bytes);
            rises.into_iter().for_each(|(name, rise)| *sum.rises.entry(name).or_default() += rise);
        }
        // TCP sends a few packets again whenever a queue is full.
        let weight = |it: &Self| (it.bytes > 0, it.rises.values().sum::<u64>());
        sums.sort_by(|_, a, _, b| weight(b).cmp(&weight(a)));
        sums.into_values().take(MOST_ADAPTERS).collect()
    }

    /// `2 carrier_changes, 5 rx_dropped`.
    pub fn words(&self) -> String {
        crate::units::some_of(self.rises.iter().map(|(name, count)| format!("{count} {name}")))
    }
}

impl Suspect {
    pub fn is_dead(&self) -> bool {
        self.messages_per_second == Some(0.0)
    }
}

impl HostOutcome {
    /// `node3 eth0 out`.
    pub fn label(&self) -> String {
        let direction =
            (self.direction != Direction::Both).then(|| crate::options::name_of(&self.direction));
        let words = [Some(self.host.clone()), self.adapter.clone(), direction];
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}
