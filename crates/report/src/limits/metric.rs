//! What a limit bounds.

use crate::points::{self, Pair};
use crate::record::{Figure, Measure, Outcome, Unit};
use crate::words::canonical;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Metric {
    Latency,
    P99,
    P999,
    Bandwidth,
    Rate,
    /// The key or the title of a described figure, as it was written.
    Figure(String),
}

impl Metric {
    pub const BUILT_IN: [Self; 5] =
        [Self::Latency, Self::P99, Self::P999, Self::Bandwidth, Self::Rate];

    pub fn new(name: &str) -> Self {
        let name = name.to_lowercase();
        let is_named = |it: &Self| it.name() == name || (*it == Self::P999 && name == "p999");
        Self::BUILT_IN.into_iter().find(is_named).unwrap_or(Self::Figure(name))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Latency => "latency",
            Self::P99 => "p99",
            Self::P999 => "p99.9",
            Self::Bandwidth => "bandwidth",
            Self::Rate => "rate",
            Self::Figure(name) => name,
        }
    }

    /// The described figures of `point` that the name fits. A key goes before titles.
    pub fn figures<'a>(&self, point: &'a Outcome) -> Vec<&'a Figure> {
        let Self::Figure(name) = self else { return Vec::new() };
        let fits = |text: &str| canonical(text) == canonical(name);
        let all = point.description.figures.iter();
        let by_key = all.clone().find(|figure| fits(&figure.key));
        by_key.map_or_else(|| all.filter(|figure| fits(&figure.title)).collect(), |it| vec![it])
    }

    /// None for a figure, whose unit is known only with its description.
    pub fn unit(&self) -> Option<Unit> {
        match self {
            Self::Latency | Self::P99 | Self::P999 => Some(Unit::Seconds),
            Self::Bandwidth => Some(Unit::BytesPerSecond),
            Self::Rate => Some(Unit::PerSecond),
            Self::Figure(_) => None,
        }
    }

    pub fn applies_to(&self, point: &Outcome) -> bool {
        match self {
            Self::Latency | Self::P99 | Self::P999 => point.measure == Measure::Latency,
            Self::Bandwidth | Self::Rate => point.measure == Measure::Rate,
            Self::Figure(_) => !self.figures(point).is_empty(),
        }
    }

    pub fn headline(&self, outcome: &Outcome) -> Option<f64> {
        match self {
            Self::Latency => points::median(outcome),
            Self::P99 => outcome.tail.map(|tail| tail.p99),
            Self::P999 => outcome.tail?.p999,
            Self::Bandwidth => {
                Some(points::bytes_per_message(outcome) / points::judged_time(outcome)?)
            }
            Self::Rate => points::judged_time(outcome).map(f64::recip),
            Self::Figure(_) => outcome.figure(self.figures(outcome).first()?),
        }
    }

    pub fn of_pair(&self, pair: &Pair) -> Option<f64> {
        match self {
            Self::Latency => Some(pair.seconds),
            Self::Bandwidth => Some(pair.bytes_per_second),
            Self::Rate => Some(1.0 / pair.seconds),
            Self::P99 | Self::P999 | Self::Figure(_) => None,
        }
    }
}
