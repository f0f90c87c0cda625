//! The lines above a step's table: all that its rows have in common.

use itertools::Itertools;
use serde_json::Value;

use super::sheet::Page;
use crate::points;
use crate::record::{IDLE, LOAD, NO_LOAD, Outcome, Record, flag, plain};
use crate::units::{bytes, counted, some_of};

/// Choices that differ from point to point by nature, or have a column.
const NOT_SETUP: [&str; 4] = ["batch", "tail_quantile", "untimed_messages", "window"];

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
    let ranks = format!("{} ({})", points::extent(record), some_of(points::hosts(record)));
    let ranks = [Some(ranks), reach(record, measured[0]), idlers(measured)];
    let timed = record.run.steps.get(step).map(|step| step.timed.clone()).unwrap_or_default();
    let library = format!("{}, thread level {}", record.run.mpi, record.run.thread_level);
    let mut lines = vec![
        ["timed".into(), timed],
        ["library".into(), library],
        ["ranks".into(), ranks.into_iter().flatten().join("; ")],
        ["load on".into(), load_hosts(record, measured)],
        ["options".into(), options(measured)],
    ];
    let transports = points::grouped(measured.iter().copied(), |outcome| &outcome.transport);
    lines.extend(transports.into_iter().map(|(name, all)| [name.clone(), setup(&all)]));
    lines.extend(notes(measured).into_iter().map(|note| ["note".into(), note.into()]));
    lines.retain(|[_, text]| !text.is_empty());
    page.heading(&title, lines);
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

fn load_hosts(record: &Record, measured: &[&Outcome]) -> String {
    let ranks = measured.iter().flat_map(|it| &it.per_rank).filter(|it| it.role == LOAD);
    crate::hostlist::compress(&ranks.map(|it| record.host(it.rank)).unique().collect_vec())
}

fn idlers(measured: &[&Outcome]) -> Option<String> {
    let idle = |outcome: &&Outcome| {
        outcome.per_rank.iter().filter(|it| it.role == IDLE).map(|it| it.rank).collect_vec()
    };
    let all = measured
        .iter()
        .filter(|it| it.params.get(LOAD).is_none_or(|kind| kind != NO_LOAD))
        .map(idle)
        .dedup()
        .collect_vec();
    let ranks = all.iter().flatten().sorted().dedup().collect_vec();
    let when = if all.len() > 1 { " at some points" } else { "" };
    match ranks[..] {
        [] => None,
        [rank] => Some(format!("the spare rank {rank} idles{when}")),
        _ => Some(format!("ranks {} idle{when}", some_of(ranks))),
    }
}

/// A setting's value, with a unit if it is a size.
fn show(outcomes: &[&Outcome], name: &str, value: &Value) -> String {
    let is_size = outcomes.iter().flat_map(|it| &it.description.sizes).any(|size| size == name);
    value.as_u64().filter(|_| is_size).map_or_else(|| plain(value), bytes)
}

/// The parameters that have one value in the whole step.
fn options(measured: &[&Outcome]) -> String {
    let all = measured.iter().flat_map(|outcome| &outcome.params).unique().into_group_map();
    let words = all.iter().sorted_by_key(|it| it.0).filter_map(|(name, values)| match values[..] {
        [Value::Bool(is_set)] => is_set.then(|| name.replace('_', "-")),
        [value] => Some(format!("{} {}", name.replace('_', "-"), show(measured, name, value))),
        _ => None,
    });
    words.collect_vec().join(", ")
}

/// What a transport chose at rank 0.
fn setup(outcomes: &[&Outcome]) -> String {
    let chosen = outcomes.iter().flat_map(|outcome| &outcome.resolved).unique();
    let chosen = chosen.filter(|(name, _)| !NOT_SETUP.contains(&name.as_str()));
    let words = points::grouped(chosen, |(name, _)| *name).into_iter().map(|(name, all)| {
        let values = all.iter().map(|(_, value)| *value).sorted_by_key(|value| value.as_u64());
        let values = values.map(|value| show(outcomes, name, value)).collect_vec();
        let values = match &values[..] {
            [low, .., high] if all.iter().all(|it| it.1.is_u64()) => format!("{low} to {high}"),
            _ => some_of(values),
        };
        format!("{} {values}", name.replace('_', "-"))
    });
    words.collect_vec().join(", ")
}

fn notes<'a>(measured: &[&'a Outcome]) -> Vec<&'a str> {
    const CROWDED: &str = "oversubscribed: a machine has fewer CPUs than busy threads, so the figures include waiting for one";
    const CORE: &str = "shared-core: two busy threads are on one core, and slow each other; give each rank whole cores";
    const CPU: &str = "shared-cpu: something else kept taking a rank's CPU, so the figures include waiting for it";
    const ALL: &str = "verify all: the figures include filling and checking every message";
    const UNVERIFIED: &str = "not verified: no data was checked, or a check failed";
    let flagged = |word, note| measured.iter().any(|it| it.has_flag(word)).then_some(note);
    let verifies_all = |it: &&Outcome| it.params.get("verify").is_some_and(|it| it == "all");
    let mut notes = Vec::from_iter(flagged(flag::OVERSUBSCRIBED, CROWDED));
    notes.extend(measured.iter().flat_map(|it| &it.description.notes).map(String::as_str).unique());
    notes.extend(flagged(flag::SHARED_CORE, CORE));
    notes.extend(flagged(flag::SHARED_CPU, CPU));
    notes.extend(measured.iter().any(verifies_all).then_some(ALL));
    notes.extend(measured.iter().any(|it| !it.verified).then_some(UNVERIFIED));
    notes
}
