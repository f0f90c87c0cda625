//! What a limit bounds.

use crate::points::{self, Pair};
use crate::record::{Extremes, Figure, Measure, Outcome, Unit};
use crate::words::canonical;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Metric {
    Latency,
    P99,
    P999,
    Max,
    Bandwidth,
    Rate,
    /// The key or the title of a described figure, as it was written.
    Figure(String),
}

impl Metric {
    pub const BUILT_IN: [Self; 6] =
        [Self::Latency, Self::P99, Self::P999, Self::Max, Self::Bandwidth, Self::Rate];

    pub fn new(name: &str) -> Self {
        let name = name.to_lowercase();
        let is_named = |it: &Self| {
            it.name() == name
                || matches!((it, &*name), (Self::P999, "p999") | (Self::Max, "maximum"))
        };
        Self::BUILT_IN.into_iter().find(is_named).unwrap_or(Self::Figure(name))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Latency => "latency",
            Self::P99 => "p99",
            Self::P999 => "p99.9",
            Self::Max => "max",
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
            Self::Latency | Self::P99 | Self::P999 | Self::Max => Some(Unit::Seconds),
            Self::Bandwidth => Some(Unit::BytesPerSecond),
            Self::Rate => Some(Unit::PerSecond),
            Self::Figure(_) => None,
        }
    }

    pub fn applies_to(&self, point: &Outcome) -> bool {
        match self {
            Self::Latency | Self::P99 | Self::P999 | Self::Max => point.measure == Measure::Latency,
            Self::Bandwidth | Self::Rate => point.measure == Measure::Rate,
            Self::Figure(_) => !self.figures(point).is_empty(),
        }
    }

    /// Of a timed run, that of its worst interval.
    pub fn headline(&self, outcome: &Outcome) -> Option<f64> {
        if let Self::Figure(_) = self {
            return outcome.figure(self.figures(outcome).first()?);
        }
        if let Some(worst) = points::worst_interval(outcome) {
            let tail = outcome.series.iter().map(|it| it.tail).fold(None, Extremes::greatest);
            return self
                .of_pair(&Pair { tail, ..Pair::new(outcome, [0; 2], worst.lowest().seconds()) });
        }
        match self {
            Self::P99 => outcome.tail.map(|tail| tail.p99),
            Self::P999 => outcome.tail?.p999,
            Self::Max => outcome.tail.map(|tail| tail.max),
            Self::Latency => points::median(outcome),
            _ => self.of_pair(&Pair::new(outcome, [0; 2], points::judged_time(outcome)?)),
        }
    }

    pub fn of_pair(&self, pair: &Pair) -> Option<f64> {
        match self {
            Self::Latency => Some(pair.seconds),
            Self::Bandwidth => Some(pair.bytes_per_second),
            Self::Rate => Some(1.0 / pair.seconds),
            Self::P99 => Some(pair.tail?.p99),
            Self::P999 => Some(pair.tail?.p999),
            Self::Max => Some(pair.tail?.max),
            Self::Figure(_) => None,
        }
    }
}
