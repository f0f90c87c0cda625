//! What every report says of a timed run.

use itertools::Itertools;

use crate::hostlist;
use crate::points::{self, Quantity};
use crate::record::{Interval, Outcome, PortCounters, Speed, Spell};
use crate::text::printable;
use crate::units::{counted, number};

/// A figure with its unit.
pub(crate) fn speed(outcome: &Outcome, speed: Speed) -> String {
    Quantity::of(outcome).show(outcome, speed.seconds())
}

/// `node2 eth0: 3 rx_dropped; node5 tcp: 40 RetransSegs`.
pub(crate) fn counters(counters: &[PortCounters]) -> String {
    const SHOWN: usize = 2;
    let words = |it: &PortCounters| format!("{} {}: {}", it.host, it.adapter, it.words());
    let more = (counters.len() > SHOWN).then(|| "and more".into());
    counters.iter().take(SHOWN).map(words).chain(more).join("; ")
}

/// An interval of the point `outcome`, as the run says it when it ends.
pub fn line(outcome: &Outcome, interval: &Interval) -> String {
    let Interval { start, worst, tail, .. } = interval;
    let mut parts = vec![format!("{start} {}", speed(outcome, interval.speed))];
    parts.extend(
        tail.map(|it| format!("p99 {}, max {}", number(it.p99 * 1e6), number(it.max * 1e6))),
    );
    parts.push(format!("worst {} on {}", speed(outcome, worst.speed), worst.hosts.join(" and ")));
    parts.extend((!interval.counters.is_empty()).then(|| counters(&interval.counters)));
    printable(&parts.join("; "))
}

/// How long a point ran, and what its worst was.
pub(crate) fn summary(outcome: &Outcome) -> Option<String> {
    let (first, last) = (outcome.series.first()?, outcome.series.last()?);
    let lowest = points::worst_interval(outcome)?.lowest();
    let slowest = |it: &&Interval| it.worst.speed.seconds();
    let worst = outcome.series.iter().max_by(|a, b| slowest(a).total_cmp(&slowest(b)))?;
    let intervals = outcome.series.iter().fold(0, |sum: u64, it| sum.saturating_add(it.intervals));
    let spells = match outcome.spell_count.unwrap_or(0) as usize {
        0 => "No spell stood out".into(),
        count => format!("{} stood out", counted(count, "spell")),
    };
    Some(format!(
        "{} ran for {} s from {}. The worst of {} had {}, and the worst rank {}, on {}. {spells}.",
        outcome.label(),
        number(last.offset + last.seconds),
        first.start,
        counted(intervals as usize, "interval"),
        speed(outcome, lowest),
        speed(outcome, worst.worst.speed),
        worst.worst.hosts.join(" and "),
    ))
}

/// A spell in words: when, how long, how deep, which hosts, and what their ports say.
pub(crate) fn spell(outcome: &Outcome, spell: &Spell) -> String {
    let dropped = if spell.link_dropped { " A link dropped and came back." } else { "" };
    let counted = match &spell.counters[..] {
        [] => String::new(),
        rises => format!(" Counters rose on {}.", counters(rises)),
    };
    format!(
        "{} for {:.1} s: {} had {:.2}× the usual speed, {} at worst.{dropped}{counted}",
        spell.start,
        spell.seconds,
        hostlist::compress(&spell.hosts),
        spell.share,
        speed(outcome, spell.worst),
    )
}
