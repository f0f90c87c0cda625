//! What a pattern says of its results, so that no report has to know the pattern.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// How to read an outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// The outcome's further figures, in the order in which to show them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub figures: Vec<Figure>,
    /// Which links the outcome lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<Links>,
    /// Whether both ranks of a pair send, and the headline counts both directions.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub both_ways: bool,
    /// What a reader of the figures must know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The names in `params` and `resolved` whose values are bytes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub osu: Option<Osu>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contest: Option<Contest>,
}

/// A figure that describes itself, and so reaches tables, CSV, HTML, limits and comparisons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    /// Its name in the record and in CSV: lower case, with `_` between words.
    pub key: Cow<'static, str>,
    /// A word or two for a column. A limit may name the figure by either.
    pub title: Cow<'static, str>,
    pub unit: Unit,
    pub better: Better,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    Seconds,
    BytesPerSecond,
    PerSecond,
    /// A count or a ratio.
    Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    Lower,
    Higher,
    /// It explains other figures, or depends on how long the run was.
    Neither,
}

impl Figure {
    /// Jain's index of competing ranks' shares: 1 is even, 1/n is one rank alone.
    pub const FAIRNESS: Self = Self::new("fairness", "fairness", Unit::Number, Better::Higher);
    /// Where the headline is the slowest rank's time: the mean over the ranks.
    pub const RANK_MEAN: Self =
        Self::new("rank_mean_seconds", "rank mean", Unit::Seconds, Better::Lower);
    /// A point's mean time under load, and its 99th percentile, over the same without.
    pub const IMPACT: Self = Self::new("impact", "impact", Unit::Number, Better::Lower);
    pub const TAIL_IMPACT: Self =
        Self::new("tail_impact", "tail impact", Unit::Number, Better::Lower);
    /// What all of the load's ranks delivered meanwhile.
    pub const LOAD_RATE: Self =
        Self::new("load_bytes_per_second", "load rate", Unit::BytesPerSecond, Better::Neither);

    pub const fn new(key: &'static str, title: &'static str, unit: Unit, better: Better) -> Self {
        Self { key: Cow::Borrowed(key), title: Cow::Borrowed(title), unit, better }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Links {
    /// All that were measured. The headline is the median link, and slow ones were judged.
    All,
    /// Those of the worst pairing. The headline is the median pairing's total.
    WorstPairing,
    /// None: its diagnosis has a figure for each host. The headline is the median of those.
    Hosts,
    /// None: partners change all the time. The headline is the median host's flow.
    Changing,
}

/// The test of the OSU micro-benchmarks that measures the same thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Osu {
    /// As between `OSU` and `Test` in its header.
    pub title: String,
    pub layout: OsuLayout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OsuLayout {
    Latency,
    Bandwidth,
    MessageRate,
    Collective,
    Barrier,
}

/// Two values of a parameter, of which the reader wants to know where the first is quicker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contest {
    pub param: String,
    pub sides: [String; 2],
    /// Parameters that are counts. The sides are set against each other along the first that varies.
    pub axes: Vec<String>,
    /// What the outcome's size is the size of, as in `Records` of 128 B.
    pub sized: String,
}
