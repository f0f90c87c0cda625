//! What several reports read from points: their curves, their pairs and their units.

use std::hash::Hash;

use itertools::Itertools;

use crate::record::{
    Diagnosis, Extremes, HostOutcome, Interval, LinkOutcome, Measure, Outcome, RankOutcome, Record,
    Time,
};
use crate::units::{bytes, counted, number};

/// A unit in which figures are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Latency,
    Bandwidth,
    MessageRate,
}

impl Quantity {
    /// The quantity in which people quote `outcome`.
    pub fn of(outcome: &Outcome) -> Self {
        match outcome.measure {
            Measure::Latency => Self::Latency,
            Measure::Rate if bytes_per_message(outcome) > 0.0 => Self::Bandwidth,
            Measure::Rate => Self::MessageRate,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Bandwidth => "bandwidth",
            Self::MessageRate => "message rate",
        }
    }

    pub fn unit(self) -> &'static str {
        match self {
            Self::Latency => "µs",
            Self::Bandwidth => "MB/s",
            Self::MessageRate => "M msg/s",
        }
    }

    /// The name with the unit, for an axis.
    pub fn title(self) -> String {
        format!("{} ({})", self.name(), self.unit())
    }

    /// A time per message of `outcome`, in this quantity's unit.
    pub fn value(self, outcome: &Outcome, seconds: f64) -> f64 {
        match self {
            Self::Latency => seconds * 1e6,
            Self::Bandwidth => bytes_per_message(outcome) / seconds / 1e6,
            Self::MessageRate => 1e-6 / seconds,
        }
    }

    /// The 95% interval of the median, lower end first.
    pub fn interval(self, outcome: &Outcome) -> Option<[f64; 2]> {
        let [a, b] = outcome.time?.ci95?.map(|seconds| self.value(outcome, seconds));
        Some([a.min(b), a.max(b)])
    }

    /// [`Self::value`] with its unit.
    pub fn show(self, outcome: &Outcome, seconds: f64) -> String {
        format!("{} {}", number(self.value(outcome, seconds)), self.unit())
    }
}

/// The quantity for several points, among which some may carry no bytes.
pub fn quantity<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Quantity {
    let mut all = outcomes.into_iter().map(Quantity::of);
    all.find(|&quantity| quantity != Quantity::MessageRate).unwrap_or(Quantity::MessageRate)
}

/// The payload of one message, which differs from `size` where a message holds several records.
pub fn bytes_per_message(outcome: &Outcome) -> f64 {
    match (outcome.bytes_per_second, outcome.messages_per_second) {
        (Some(bytes), Some(messages)) if messages > 0.0 => bytes / messages,
        _ => outcome.size as f64,
    }
}

/// Whether `seconds` can be a measured time.
pub fn is_time(seconds: f64) -> bool {
    seconds.is_normal() && seconds > 0.0
}

/// The median time of a point that was measured.
pub fn median(outcome: &Outcome) -> Option<f64> {
    let time = outcome.time.filter(|_| outcome.skipped.is_none())?;
    is_time(time.median).then_some(time.median)
}

/// The time per message that a point is quoted and judged by.
pub fn judged_time(outcome: &Outcome) -> Option<f64> {
    let median = median(outcome)?;
    // A mean over links is no sustained time.
    let has_mean = outcome.measure == Measure::Rate && outcome.links.is_empty();
    let time = sustained_time(outcome.sustained_messages_per_second, outcome.time?, has_mean);
    Some(if is_time(time) { time } else { median })
}

/// The same for one of its ranks.
pub fn judged_time_of(outcome: &Outcome, rank: &RankOutcome) -> Option<f64> {
    let has_mean = outcome.measure == Measure::Rate;
    Some(sustained_time(rank.sustained_messages_per_second, rank.time?, has_mean))
}

/// All timed seconds over all messages. In a sweep of rates saved without that, the mean is the
/// same. A latency goes by its median.
fn sustained_time(rate: Option<f64>, time: Time, has_mean: bool) -> f64 {
    rate.map_or(if has_mean { time.mean } else { time.median }, f64::recip)
}

/// The time in each round, fastest first; the median alone where the record has no rounds.
pub fn rounds(outcome: &Outcome) -> Vec<f64> {
    let Some(median) = median(outcome) else { return Vec::new() };
    let mut rounds = outcome.round_medians.clone();
    rounds.retain(|&round| is_time(round));
    rounds.sort_by(f64::total_cmp);
    if rounds.is_empty() { vec![median] } else { rounds }
}

/// All that identifies a point except its size.
pub fn curve_label(outcome: &Outcome) -> String {
    let (measure, params) = (crate::options::name_of(&outcome.measure), outcome.bracketed_params());
    format!("{} {measure} on {}{params}", outcome.pattern, outcome.transport)
}

/// All that identifies a point.
pub fn point_label(outcome: &Outcome) -> String {
    format!("{}, {}", curve_label(outcome), bytes(outcome.size))
}

/// The measured points, each after the number of earlier visits: a plan may visit a point twice.
pub fn visits(record: &Record) -> impl Iterator<Item = (usize, &Outcome)> {
    let mut seen = std::collections::HashMap::<String, usize>::new();
    let all = record.results.iter().map(move |outcome| {
        (*seen.entry(point_label(outcome)).and_modify(|n| *n += 1).or_default(), outcome)
    });
    all.filter(|(_, outcome)| median(outcome).is_some())
}

/// `4 ranks on 2 hosts`.
pub fn extent(record: &Record) -> String {
    format!("{} on {}", counted(record.ranks.len(), "rank"), counted(hosts(record).len(), "host"))
}

pub fn hosts(record: &Record) -> Vec<String> {
    distinct(record.ranks.iter().map(|rank| rank.host.clone()))
}

/// Why a record's figures may be partial, if they may.
pub fn incompleteness(record: &Record) -> Option<String> {
    let cause = record.error.as_deref().unwrap_or("it was interrupted or is still going");
    (!record.complete).then(|| format!("the run is incomplete: {cause}"))
}

/// `items` by key, in the order in which the keys first appear.
pub fn grouped<T, K: Clone + Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    mut key_of: impl FnMut(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups = indexmap::IndexMap::<K, Vec<T>>::new();
    for item in items {
        groups.entry(key_of(&item)).or_default().push(item);
    }
    groups.into_iter().collect()
}

/// `items` without repeats, in order.
pub fn distinct<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    indexmap::IndexSet::<T>::from_iter(items).into_iter().collect()
}

/// The hosts, the slowest first, each with its time over the median of those on adapters like it.
pub fn against_like(diagnosis: &Diagnosis) -> Vec<(&HostOutcome, f64)> {
    let mut rows = vec![];
    for (_, alike) in grouped(&diagnosis.hosts, |it| &it.adapter) {
        let usual = crate::stats::median(&alike.iter().filter_map(|it| it.time).collect_vec());
        let ratio =
            |it: &HostOutcome| it.time.zip(usual).map_or(f64::INFINITY, |(own, usual)| own / usual);
        rows.extend(alike.into_iter().map(|it| (it, ratio(it))));
    }
    rows.sort_by(|a, b| b.0.is_suspect.cmp(&a.0.is_suspect).then(b.1.total_cmp(&a.1)));
    rows
}

/// Two ranks, and the time per message between them.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub ranks: [usize; 2],
    pub seconds: f64,
    pub bytes_per_second: f64,
    /// Of a latency in a timed run.
    pub tail: Option<Extremes>,
}

impl Pair {
    /// Two ranks of `outcome` that take `seconds` for a message.
    pub fn new(outcome: &Outcome, ranks: [usize; 2], seconds: f64) -> Self {
        Self { ranks, seconds, bytes_per_second: bytes_per_message(outcome) / seconds, tail: None }
    }

    pub fn of_link(link: &LinkOutcome) -> Self {
        let bytes_per_second = link.sustained_bytes_per_second.unwrap_or(link.bytes_per_second);
        let (ranks, seconds) = ([link.from, link.to], link.judged_time());
        Self { ranks, seconds, bytes_per_second, tail: None }
    }
}

/// The pairs whose figures mean what the headline of a single pair would.
///
/// Ranks that share a peer, as in fan-in, each have a latency but only a share of the rate, so
/// they have no rate here. A bidirectional pair has twice its slower direction, whose sender comes
/// first: that is what it carries when both ways carry the same. In a timed run each has its
/// worst interval.
pub fn pairs(outcome: &Outcome) -> Vec<Pair> {
    if !outcome.links.is_empty() {
        return outcome.links.iter().map(Pair::of_link).collect();
    }
    let times_named = outcome.per_rank.iter().flat_map(|rank| &rank.peers).copied().counts();
    let is_shared = |rank| times_named.get(&rank).is_some_and(|&times| times > 1);
    let is_rate = outcome.measure == Measure::Rate;
    let ends = outcome.per_rank.iter().filter_map(|rank| {
        let &[peer] = rank.peers.as_slice() else { return None };
        let has_share = is_rate && (is_shared(peer) || is_shared(rank.rank));
        let worst = rank.worst_interval.as_ref();
        let seconds = worst.map(|it| it.speed.seconds()).or(judged_time_of(outcome, rank))?;
        let pair = Pair::new(outcome, [rank.rank, peer], seconds);
        // The end that only answers has no intervals of its own.
        let is_judged = !has_share && (worst.is_some() || outcome.series.is_empty());
        is_judged.then_some(Pair { tail: worst.and_then(|it| it.tail), ..pair })
    });
    if !(is_rate && outcome.description.both_ways) {
        return ends.collect();
    }
    let both_ways = grouped(ends, |&Pair { ranks: [a, b], .. }| [a.min(b), a.max(b)]).into_iter();
    both_ways
        .filter_map(|(_, ends)| ends.into_iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)))
        .map(|slower| Pair::new(outcome, slower.ranks, slower.seconds / 2.0))
        .collect()
}

/// The interval of a timed run in which the whole job was slowest.
pub fn worst_interval(outcome: &Outcome) -> Option<&Interval> {
    outcome.series.iter().max_by(|a, b| a.lowest().seconds().total_cmp(&b.lowest().seconds()))
}
