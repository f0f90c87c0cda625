//! The lines above a step's table: all that its rows have in common.

use itertools::Itertools;

use super::sheet::Page;
use crate::pattern::Part;
use crate::record::{Outcome, Record, flag, plain};
use crate::report::points;
use crate::units::{counted, some_of};

/// Choices that differ from point to point by nature, or have a column.
const NOT_SETUP: [&str; 3] = ["batch", "untimed_messages", "window"];

pub(super) fn write(
    page: &mut Page,
    record: &Record,
    step: usize,
    outcomes: &[&Outcome],
    measured: &[&Outcome],
) {
    let Some(first) = outcomes.first() else { return };
    let transports = outcomes.iter().map(|outcome| &outcome.transport).unique().join(", ");
    let title = format!("{} on {transports}", first.pattern);
    if measured.is_empty() {
        return page.heading(&title, vec![]);
    }
    let hosts = points::distinct(record.ranks.iter().map(|rank| &rank.host));
    let ranks = format!(
        "{} on {} ({})",
        counted(record.ranks.len(), "rank"),
        counted(hosts.len(), "host"),
        some_of(hosts)
    );
    let mut lines = vec![
        (
            "timed".into(),
            record.run.steps.get(step).map(|step| step.timed.clone()).unwrap_or_default(),
        ),
        ("library".into(), format!("{}, thread level {}", record.run.mpi, record.run.thread_level)),
        (
            "ranks".into(),
            [ranks]
                .into_iter()
                .chain(reach(record, measured[0]))
                .chain(idlers(measured))
                .join("; "),
        ),
        ("options".into(), options(measured)),
    ];
    lines.extend(
        points::grouped(measured, |outcome| &outcome.transport)
            .into_iter()
            .map(|(name, all)| (name.clone(), setup(&all))),
    );
    lines.extend(notes(measured).map(|note| ("note".into(), note.into())));
    page.heading(
        &title,
        lines.into_iter().filter(|(_, text)| !text.is_empty()).map(Into::into).collect(),
    );
}

/// Whether the ranks that talk are on one host or on different ones.
fn reach(record: &Record, outcome: &Outcome) -> Option<String> {
    let peers = outcome.per_rank.iter().flat_map(|it| {
        it.peers.iter().filter(|&&peer| peer > it.rank).map(|&peer| (it.rank, peer))
    });
    let local = peers.map(|(a, b)| record.host(a) == record.host(b)).counts();
    match [true, false].map(|is_local| local.get(&is_local).copied().unwrap_or(0)) {
        [0, 0] => None,
        [pairs, 0] => Some(format!("{} within one host", counted(pairs, "pair"))),
        [0, pairs] => Some(format!("{} across hosts", counted(pairs, "pair"))),
        [within, across] => {
            Some(format!("{} within one host and {across} across hosts", counted(within, "pair")))
        }
    }
}

fn idlers(measured: &[&Outcome]) -> Option<String> {
    let idle = |outcome: &&Outcome| {
        outcome.per_rank.iter().filter(|it| it.role == Part::IDLE).map(|it| it.rank).collect_vec()
    };
    let all = measured.iter().map(idle).dedup().collect_vec();
    let ranks = all.iter().flatten().sorted().dedup().collect_vec();
    let when = if all.len() > 1 { " at some points" } else { "" };
    match ranks[..] {
        [] => None,
        [rank] => Some(format!("the spare rank {rank} idles{when}")),
        _ => Some(format!("ranks {} idle{when}", some_of(ranks))),
    }
}

/// A setting's value, with a unit if it is a size.
fn show(name: &str, value: &serde_json::Value) -> String {
    let size =
        value.as_u64().filter(|_| ["region", "bound", "delta_size", "inline"].contains(&name));
    size.map_or_else(|| plain(value), crate::units::bytes)
}

/// The parameters that have one value in the whole step.
fn options(measured: &[&Outcome]) -> String {
    let all = measured.iter().flat_map(|outcome| &outcome.params).unique().into_group_map();
    let common = all
        .into_iter()
        .filter(|(_, values)| values.len() == 1 && *values[0] != false)
        .sorted_by_key(|(name, _)| *name);
    let word = |(name, values): (&String, Vec<&serde_json::Value>)| match *values[0] == true {
        true => name.replace('_', "-"),
        false => format!("{} {}", name.replace('_', "-"), show(name, values[0])),
    };
    common.map(word).join(", ")
}

/// What a transport chose at rank 0.
fn setup(outcomes: &[&&Outcome]) -> String {
    let chosen = outcomes
        .iter()
        .flat_map(|outcome| &outcome.resolved)
        .filter(|(name, _)| !NOT_SETUP.contains(&&name[..]));
    let described =
        points::grouped(chosen.unique(), |(name, _)| *name).into_iter().map(|(name, values)| {
            let values = match values
                .iter()
                .map(|(_, value)| value.as_u64())
                .collect::<Option<Vec<_>>>()
                .map(|all| all.into_iter().minmax())
            {
                Some(range) => range
                    .into_option()
                    .into_iter()
                    .flat_map(<[_; 2]>::from)
                    .dedup()
                    .map(|number| show(name, &number.into()))
                    .join(" to "),
                None => some_of(values.iter().map(|(_, value)| plain(value))),
            };
            format!("{} {values}", name.replace('_', "-"))
        });
    described.collect_vec().join(", ")
}

fn notes(measured: &[&Outcome]) -> impl Iterator<Item = &'static str> {
    let any = |test: fn(&Outcome) -> bool| measured.iter().any(|outcome| test(outcome));
    let flagged = |word: &str| measured.iter().any(|it| it.flags.iter().any(|flag| flag == word));
    let notes = [
        (
            flagged(flag::OVERSUBSCRIBED),
            "oversubscribed: a machine has fewer CPUs than busy threads, so the figures include waiting for one",
        ),
        (
            any(|it| it.params.get("persist").is_some_and(|it| it == "none")),
            "persist none: not durable",
        ),
        (
            flagged(flag::SHARED_CORE),
            "shared-core: two busy threads are on one core, and slow each other; give each rank whole cores",
        ),
        (
            flagged(flag::SHARED_CPU),
            "shared-cpu: something else kept taking a rank's CPU, so the figures include waiting for it",
        ),
        (
            any(|it| it.params.get("verify").is_some_and(|it| it == "all")),
            "verify all: the figures include filling and checking every message",
        ),
        (any(|it| !it.verified), "not verified: no data was checked, or a check failed"),
    ];
    notes.into_iter().filter(|&(applies, _)| applies).map(|(_, note)| note)
}
