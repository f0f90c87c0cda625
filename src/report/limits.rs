//! Limits such as `latency < 2 us`, and whether a record meets them.

mod parse;

use std::cmp::{Ordering, Reverse};
use std::fmt;

use super::points::{self, Pair, distinct, grouped};
use super::text;
use crate::record::{Check, LinkOutcome, Measure, Outcome, Record};
use crate::units::{self, counted, some_of};
use crate::{Result, refused};

/// A bound on one figure of a point.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    metric: Metric,
    /// The side of the bound on which a figure passes.
    side: Ordering,
    inclusive: bool,
    amount: f64,
    unit: String,
    /// One `unit` in seconds, bytes a second or messages a second.
    scale: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Metric {
    Latency,
    P99,
    P999,
    Bandwidth,
    Rate,
}

impl Metric {
    fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::P99 => "p99",
            Self::P999 => "p99.9",
            Self::Bandwidth => "bandwidth",
            Self::Rate => "rate",
        }
    }

    fn headline(self, outcome: &Outcome) -> Option<f64> {
        match self {
            Self::Latency => points::median(outcome),
            Self::P99 => outcome.tail.map(|tail| tail.p99),
            Self::P999 => outcome.tail?.p999,
            Self::Bandwidth => {
                Some(points::bytes_per_message(outcome) / points::judged_time(outcome)?)
            }
            Self::Rate => points::judged_time(outcome).map(f64::recip),
        }
    }

    fn of_pair(self, pair: &Pair) -> Option<f64> {
        match self {
            Self::Latency => Some(pair.seconds),
            Self::P99 | Self::P999 => None,
            Self::Bandwidth => Some(pair.bytes_per_second),
            Self::Rate => Some(1.0 / pair.seconds),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let side = if self.side.is_lt() { "<" } else { ">" };
        let equal = if self.inclusive { "=" } else { "" };
        write!(out, "{} {side}{equal} {} {}", self.metric.name(), self.amount, self.unit)
    }
}

impl Limit {
    /// Whether points that measure this have the limit's figure.
    pub fn applies_to(&self, measure: Measure) -> bool {
        let is_rate = matches!(self.metric, Metric::Bandwidth | Metric::Rate);
        is_rate == (measure == Measure::Rate)
    }

    /// Whether a link of a point that the limit applies to meets it.
    pub(crate) fn admits_link(&self, link: &LinkOutcome) -> bool {
        self.metric.of_pair(&Pair::of_link(link)).is_none_or(|figure| self.admits(figure))
    }

    fn admits(&self, figure: f64) -> bool {
        let figure = figure / self.scale;
        // The change of unit must not decide a tie.
        if (figure - self.amount).abs() <= self.amount * 1e-12 {
            return self.inclusive;
        }
        figure.is_finite() && figure.partial_cmp(&self.amount) == Some(self.side)
    }

    /// Orders figures so that the worst is the greatest.
    fn by_badness(&self, a: f64, b: f64) -> Ordering {
        if self.side.is_lt() { a.total_cmp(&b) } else { b.total_cmp(&a) }
    }

    fn apply(&self, record: &Record, result: usize, outcome: &Outcome) -> Check {
        let pairs: Vec<_> = points::pairs(outcome)
            .iter()
            .filter_map(|pair| Some((self.metric.of_pair(pair)?, pair.ranks)))
            .collect();
        let worst_pair = pairs.iter().max_by(|a, b| self.by_badness(a.0, b.0));
        let missed: Vec<_> = pairs.iter().filter(|pair| !self.admits(pair.0)).collect();
        let ranks = match (worst_pair, outcome.slowest_rank) {
            _ if !missed.is_empty() => missed.iter().flat_map(|pair| pair.1).collect(),
            (Some(pair), _) => pair.1.to_vec(),
            (None, Some(slowest)) => vec![slowest],
            (None, None) => outcome.per_rank.iter().map(|rank| rank.rank).collect(),
        };
        // One bad host fails with every other, so the host in most pairs comes first.
        let mut hosts = grouped(ranks, |&rank| record.host(rank));
        hosts.sort_by_key(|(_, ranks)| Reverse(ranks.len()));

        let headline = self.metric.headline(outcome);
        let worst = headline.map(|headline| match worst_pair {
            Some(&(figure, _)) if self.by_badness(figure, headline).is_gt() => figure,
            _ => headline,
        });
        Check {
            result,
            limit: self.to_string(),
            passed: missed.is_empty() && headline.is_some_and(|figure| self.admits(figure)),
            worst: worst.map_or("not measured".into(), |figure| {
                format!("{} {}", units::number(figure / self.scale), self.unit)
            }),
            first_worst: None,
            hosts: hosts.into_iter().map(|(host, _)| host.to_owned()).collect(),
        }
    }
}

/// Applies `limits` to the headline and the pairs of each point of one step.
///
/// Where ranks share a peer, as in fan-in, a limit on bandwidth or rate applies to their total
/// only. A point that ran but lacks the figure fails. A limit that matches no result is an error.
pub fn check(record: &Record, step: usize, limits: &[Limit]) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for limit in limits {
        let (ran, skipped): (Vec<_>, Vec<_>) = (record.results.iter().enumerate())
            .filter(|(_, outcome)| outcome.step == step && limit.applies_to(outcome.measure))
            .partition(|(_, outcome)| outcome.skipped.is_none());
        if ran.iter().all(|(_, outcome)| limit.metric.headline(outcome).is_none()) {
            let reasons = distinct(skipped.iter().filter_map(|point| point.1.skipped.as_ref()));
            let why = match limit.metric {
                _ if ran.is_empty() && !skipped.is_empty() => {
                    format!("every point was skipped ({})", some_of(reasons))
                }
                Metric::P99 | Metric::P999 if !ran.is_empty() => {
                    "too few operations were timed one by one; raise --max-time".into()
                }
                metric => format!("nothing in this step measures {}", metric.name()),
            };
            return Err(refused!("the limit `{limit}` matches no result: {why}"));
        }
        checks.extend(ran.into_iter().map(|(index, outcome)| limit.apply(record, index, outcome)));
    }
    Ok(checks)
}

/// The point that `check` was applied to, in words.
pub(super) fn point_of(record: &Record, check: &Check) -> String {
    let outcome = record.results.get(check.result);
    outcome.map_or_else(|| format!("result {}", check.result), points::point_label)
}

/// The worst figure, and what it was before the point was measured again.
pub(super) fn worst_of(check: &Check) -> String {
    let first = check.first_worst.as_ref().map(|first| format!(" (at first {first})"));
    check.worst.clone() + &first.unwrap_or_default()
}

/// How many of the record's checks failed, in words.
pub(super) fn summary(record: &Record) -> String {
    let all = counted(record.checks.len(), "check");
    match record.checks.iter().filter(|check| !check.passed).count() {
        0 => format!("{all} passed"),
        failed => format!("{failed} of {all} failed"),
    }
}

/// The pass/fail table of `record.checks`; empty where there are none.
pub fn table(record: &Record) -> String {
    if record.checks.is_empty() {
        return String::new();
    }
    let header = ["check", "limit", "worst", "point", "hosts"].map(String::from);
    let rows = record.checks.iter().map(|check| {
        let verdict = if check.passed { "pass" } else { "FAIL" }.to_owned();
        let point = point_of(record, check);
        [verdict, check.limit.clone(), worst_of(check), point, some_of(&check.hosts)]
    });
    let caveat = points::incompleteness(record).map(|why| format!(", but {why}"));
    let summary = format!("{}{}.", summary(record), caveat.unwrap_or_default());
    text::columns([header].into_iter().chain(rows), 1) + &text::paragraph(&summary)
}
