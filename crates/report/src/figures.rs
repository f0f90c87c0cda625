//! What several reports read from the figures that outcomes describe.

use itertools::Itertools;

use crate::record::{Contest, Figure, Outcome, Unit};
use crate::units::number;

/// The figures that any of `outcomes` has a value for, each in a unit that suits those values.
pub fn measured<'a>(outcomes: &[&'a Outcome]) -> Vec<Scaled<'a>> {
    let all = outcomes.iter().flat_map(|outcome| &outcome.description.figures);
    let scaled = all.unique_by(|figure| (&figure.key, figure.unit)).filter_map(|figure| {
        let telling = outcomes.iter().filter(|it| *figure != Figure::FAIRNESS || !is_alone(it));
        let values = telling.filter_map(|outcome| outcome.figure(figure)).collect_vec();
        (!values.is_empty()).then(|| Scaled::new(figure, &values))
    });
    scaled.collect()
}

/// Whether one rank has the whole rate, so that its share and the fairness say nothing.
pub fn is_alone(outcome: &Outcome) -> bool {
    outcome.per_rank.iter().filter(|rank| rank.share.is_some()).count() == 1
}

/// A figure, and the unit in which it is shown.
pub struct Scaled<'a> {
    pub figure: &'a Figure,
    pub unit: &'static str,
    scale: f64,
}

impl<'a> Scaled<'a> {
    fn new(figure: &'a Figure, values: &[f64]) -> Self {
        let least = values.iter().map(|it| it.abs()).filter(|&it| it > 0.0).reduce(f64::min);
        let (unit, scale) = match (figure.unit, least.unwrap_or(0.0)) {
            // It is read beside the headline.
            _ if *figure == Figure::RANK_MEAN => ("µs", 1e-6),
            (Unit::Seconds, ..1e-6) => ("ns", 1e-9),
            (Unit::Seconds, ..1e-3) => ("µs", 1e-6),
            (Unit::Seconds, ..1.0) => ("ms", 1e-3),
            (Unit::Seconds, _) => ("s", 1.0),
            (Unit::BytesPerSecond, _) => ("MB/s", 1e6),
            (Unit::PerSecond, ..1e4) => ("/s", 1.0),
            (Unit::PerSecond, _) => ("M/s", 1e6),
            (Unit::Number, _) => ("", 1.0),
        };
        Self { figure, unit, scale }
    }

    /// The figure of `outcome`, in this unit.
    pub fn value(&self, outcome: &Outcome) -> Option<f64> {
        Some(outcome.figure(self.figure)? / self.scale)
    }

    /// Its 95% interval, if it has one.
    pub fn interval(&self, outcome: &Outcome) -> Option<[f64; 2]> {
        Some(outcome.figures_ci95.get(&*self.figure.key)?.map(|end| end / self.scale))
    }

    /// A value as the record has it, with this unit.
    pub fn show(&self, value: f64) -> String {
        format!("{} {}", number(value / self.scale), self.unit).trim_end().into()
    }
}

/// The contest that `outcomes` describe, and the axis along which its sides meet, if it has any.
pub fn contest<'a>(outcomes: &[&'a Outcome]) -> Option<(&'a Contest, Option<&'a str>)> {
    let contest = outcomes.iter().find_map(|outcome| outcome.description.contest.as_ref())?;
    let axis = contest.axes.iter().find(|axis| varies(outcomes, axis)).or(contest.axes.first());
    Some((contest, axis.map(String::as_str)))
}

pub fn varies(outcomes: &[&Outcome], param: &str) -> bool {
    !outcomes.iter().filter_map(|outcome| outcome.params.get(param)).all_equal()
}
