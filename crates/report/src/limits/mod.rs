//! Limits such as `latency < 2 us`, and whether a record meets them.

mod metric;
mod parts;
mod scale;

use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use self::metric::Metric;
use crate::points::{self, Pair, distinct, grouped};
use crate::record::{Check, LinkOutcome, Outcome, Record};
use crate::units::{self, counted, some_of};
use crate::{Error, Result, refused, text};

/// A bound on one figure of a point.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    metric: Metric,
    /// The side of the bound on which a figure passes.
    side: Ordering,
    inclusive: bool,
    amount: f64,
    /// As it was written.
    unit: String,
}

/// A check's worst figure, where the point lacks it.
pub const NOT_MEASURED: &str = "not measured";

const SIGNS: [char; 5] = ['=', '<', '>', '≤', '≥'];
const RELATIONS: [(&str, Ordering, bool); 6] = [
    ("<=", Ordering::Less, true),
    (">=", Ordering::Greater, true),
    ("≤", Ordering::Less, true),
    ("≥", Ordering::Greater, true),
    ("<", Ordering::Less, false),
    (">", Ordering::Greater, false),
];

impl FromStr for Limit {
    type Err = Error;

    /// Reads `latency < 2 us`, or `latency=<2us`, which is `metric=condition`.
    fn from_str(text: &str) -> Result<Self> {
        let end_of_metric = text.find(SIGNS).ok_or_else(|| {
            refused!("the limit `{text}` has no < or >; write it as 'latency < 2 us', in quotes")
        })?;
        let (metric, condition) = text.split_at(end_of_metric);
        Self::new(metric, condition.strip_prefix('=').unwrap_or(condition))
    }
}

fn parse(name: &str, condition: &str) -> Result<Limit, &'static str> {
    if name.is_empty() || name.contains(SIGNS) {
        return Err("needs a metric or a figure's key first; write it as 'latency < 2 us'");
    }
    let metric = Metric::new(&name.split_whitespace().join(" "));
    let (quantity, side, inclusive) = RELATIONS
        .iter()
        .find_map(|&(sign, side, inclusive)| Some((condition.strip_prefix(sign)?, side, inclusive)))
        .ok_or("needs <, <=, > or >= before its number")?;
    let (amount, unit) = split_number(quantity.trim_start())
        .ok_or("needs a number of zero or more, such as 2, 0.5 or 1e6, without commas")?;
    let is_bare_rate = metric == Metric::Rate && unit.is_empty();
    let unit = if is_bare_rate { "msg/s".into() } else { unit.split_whitespace().join(" ") };
    metric.unit().map(|known| scale::of(&unit, known)).transpose()?;
    Ok(Limit { metric, side, inclusive, amount, unit })
}

fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !".,_eE+-".contains(c));
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    let number: f64 = number.replace('_', "").parse().ok()?;
    (number.is_finite() && number.is_sign_positive()).then_some((number, unit))
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let side = if self.side.is_lt() { "<" } else { ">" };
        let equal = if self.inclusive { "=" } else { "" };
        let text = format!("{} {side}{equal} {} {}", self.metric.name(), self.amount, self.unit);
        out.write_str(text.trim_end())
    }
}

impl Limit {
    /// A limit from a plan's table, such as `latency = "< 2 us"`. The name and the unit of a
    /// pattern's figure are checked only by [`Self::admit`].
    pub fn new(metric: &str, condition: &str) -> Result<Self> {
        let (metric, condition) = (metric.trim(), condition.trim());
        parse(metric, condition).map_err(|why| refused!("the limit `{metric} {condition}` {why}"))
    }

    /// Whether a point, measured or not, has the limit's figure.
    pub fn applies_to(&self, point: &Outcome) -> bool {
        self.metric.applies_to(point)
    }

    /// Refuses, before they are measured, a limit that can judge none of a step's points, or whose
    /// unit is not their figure's.
    pub fn admit(&self, points: &[Outcome]) -> Result<()> {
        let mut judged = points.iter().filter(|point| self.applies_to(point)).peekable();
        match (points.first(), judged.peek()) {
            (Some(Outcome { pattern, .. }), None) => Err(refused!(
                "the limit '{self}' matches no result of {pattern}; limit what it measures: {}",
                names(points)
            )),
            _ => judged.try_for_each(|point| self.scale(Some(point)).map(drop)),
        }
    }

    /// Whether a link of a point that the limit applies to meets it.
    pub fn admits_link(&self, link: &LinkOutcome) -> bool {
        let figure = self.metric.of_pair(&Pair::of_link(link)).zip(self.scale(None).ok());
        figure.is_none_or(|(figure, scale)| self.admits(figure / scale))
    }

    /// One of the limit's unit as the record would have it. That of a figure depends on the point.
    fn scale(&self, point: Option<&Outcome>) -> Result<f64> {
        let figures = point.map(|point| self.metric.figures(point)).unwrap_or_default();
        let Some(unit) = self.metric.unit().or(figures.iter().map(|it| it.unit).exactly_one().ok())
        else {
            let keys = figures.iter().map(|figure| &figure.key).join(" or ");
            return Err(refused!("the limit `{self}` fits several figures; write {keys}"));
        };
        scale::of(&self.unit, unit).map_err(|why| refused!("the limit `{self}` {why}"))
    }

    /// `figure` is in the limit's unit.
    fn admits(&self, figure: f64) -> bool {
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

    fn apply(&self, record: &Record, result: usize, outcome: &Outcome) -> Result<Check> {
        let scale = self.scale(Some(outcome))?;
        let pairs: Vec<_> = parts::parts(record, result, outcome)
            .into_iter()
            .filter_map(|(pair, hosts)| Some((self.metric.of_pair(&pair)?, hosts)))
            .collect();
        let worst_pair = pairs.iter().max_by(|a, b| self.by_badness(a.0, b.0));
        let missed: Vec<_> = pairs.iter().filter(|pair| !self.admits(pair.0 / scale)).collect();
        let named = match (worst_pair, outcome.slowest_rank) {
            _ if !missed.is_empty() => missed.iter().flat_map(|pair| pair.1.clone()).collect(),
            (Some(pair), _) => pair.1.clone(),
            (None, Some(slowest)) => vec![record.host(slowest)],
            (None, None) => outcome.per_rank.iter().map(|rank| record.host(rank.rank)).collect(),
        };
        // One bad host fails with every other, so the host in most pairs comes first.
        let mut hosts = grouped(named, |&host| host);
        hosts.sort_by_key(|(_, times)| Reverse(times.len()));

        // The median link of a map ran beside others.
        let alone = worst_pair.filter(|_| outcome.diagnosis.is_some()).map(|pair| pair.0);
        let headline = alone.or(self.metric.headline(outcome));
        let worst = headline.map(|headline| match worst_pair {
            Some(&(figure, _)) if self.by_badness(figure, headline).is_gt() => figure,
            _ => headline,
        });
        Ok(Check {
            result,
            limit: self.to_string(),
            passed: missed.is_empty() && headline.is_some_and(|figure| self.admits(figure / scale)),
            worst: worst.filter(|figure| figure.is_finite()).map_or(
                NOT_MEASURED.into(),
                |figure| {
                    format!("{} {}", units::number(figure / scale), self.unit).trim_end().into()
                },
            ),
            first_worst: None,
            hosts: hosts.into_iter().map(|(host, _)| host.to_owned()).collect(),
        })
    }
}

/// All that a limit on `points` can name.
fn names(points: &[Outcome]) -> String {
    let metrics = Metric::BUILT_IN.into_iter().filter(|it| points.iter().any(|p| it.applies_to(p)));
    let figures = points.iter().flat_map(|point| &point.description.figures).map(|it| {
        if it.key == it.title { it.key.to_string() } else { format!("{} ({})", it.key, it.title) }
    });
    text::printable(&metrics.map(|it| it.name().to_owned()).chain(figures).unique().join(", "))
}

/// Applies `limits` to the headline and the pairs of each point of one step.
///
/// Where ranks share a peer, as in fan-in, a limit on bandwidth or rate applies to their total
/// only. A point that ran but lacks the figure fails. A limit that matches no result is an error.
pub fn check(record: &Record, step: usize, limits: &[Limit]) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for limit in limits {
        let (ran, skipped): (Vec<_>, Vec<_>) = (record.results.iter().enumerate())
            .filter(|(_, outcome)| outcome.step == step && limit.applies_to(outcome))
            .partition(|(_, outcome)| outcome.skipped.is_none());
        let is_figure = matches!(limit.metric, Metric::Figure(_));
        if ran.iter().all(|(_, outcome)| !is_figure && limit.metric.headline(outcome).is_none()) {
            let reasons = distinct(skipped.iter().filter_map(|point| point.1.skipped.as_ref()));
            let why = match &limit.metric {
                _ if ran.is_empty() && !skipped.is_empty() => {
                    format!("every point was skipped ({})", some_of(reasons))
                }
                Metric::P99 | Metric::P999 | Metric::Max if !ran.is_empty() => {
                    "too few operations were timed one by one; raise --max-time".into()
                }
                metric => format!("nothing in this step measures {}", metric.name()),
            };
            return Err(refused!("the limit `{limit}` matches no result: {why}"));
        }
        for (index, outcome) in ran {
            checks.push(limit.apply(record, index, outcome)?);
        }
    }
    Ok(checks)
}

/// A check in words: the limit, the worst figure, the point and the hosts.
pub(crate) fn cells(record: &Record, check: &Check) -> [String; 4] {
    let first = check.first_worst.as_ref().map(|first| format!(" (at first {first})"));
    let worst = check.worst.clone() + &first.unwrap_or_default();
    let point = record.results.get(check.result).map(points::point_label);
    let point = point.unwrap_or_else(|| format!("result {}", check.result));
    [check.limit.clone(), worst, point, some_of(&check.hosts)]
}

/// How many of the record's checks failed, in words.
pub(crate) fn summary(record: &Record) -> String {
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
        let [limit, worst, point, hosts] = cells(record, check);
        [if check.passed { "pass" } else { "FAIL" }.into(), limit, worst, point, hosts]
    });
    let caveat = points::incompleteness(record).map(|why| format!(", but {why}"));
    let summary = format!("{}{}.", summary(record), caveat.unwrap_or_default());
    text::columns([header].into_iter().chain(rows), 1) + &text::paragraph(&summary)
}
