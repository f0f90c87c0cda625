//! An outcome's links: a matrix when it is small, else their distribution and the worst.

use std::collections::HashMap;

use itertools::Itertools;

use super::columns::{Rate, micros, rate_columns};
use super::sheet::{Column, Page};
use crate::points::Quantity;
use crate::record::{LinkOutcome, Links, Measure, Outcome, Record};
use crate::units::{bytes, number};

const LARGEST_MATRIX: usize = 10;
const WORST_SHOWN: usize = 10;

/// With `lists_all`, every link gets a row of its own.
pub(super) fn write(page: &mut Page, record: &Record, outcome: &Outcome, lists_all: bool) {
    let Some(time) = outcome.time.filter(|_| !outcome.links.is_empty()) else { return };
    let quantity = Quantity::of(outcome);
    let what = format!("{} on {}, {}", quantity.name(), outcome.transport, bytes(outcome.size));
    let is_loaded =
        outcome.links.iter().any(|it| it.alone_time.is_some_and(|alone| alone < it.judged_time()));
    let what = if is_loaded { what + ", while other pairs ran" } else { what };
    let value = |seconds| number(quantity.value(outcome, seconds));
    let ends = outcome.links.iter().flat_map(|link| [link.from, link.to]);
    let ranks = ends.unique().take(LARGEST_MATRIX + 1).sorted().collect_vec();
    let mut links = outcome.links.iter().collect_vec();
    links.sort_unstable_by(|a, b| b.judged_time().total_cmp(&a.judged_time()));
    if outcome.description.links == Some(Links::WorstPairing) {
        let [worst, median, best] =
            [time.max, time.median, time.min].map(|seconds| quantity.show(outcome, seconds));
        page.paragraph(&format!(
            "Over {} pairings, the total {what}, is {worst} at worst, {median} at the median and {best} at best. The slowest pairs of the worst pairing:",
            outcome.samples
        ));
    } else if ranks.len() <= LARGEST_MATRIX {
        let how =
            if outcome.measure == Measure::Rate { ", from the row to the column" } else { "" };
        page.paragraph(&format!("Each link's {what}, in {}{how}:", quantity.unit()));
        page.table(matrix(record, outcome, &ranks, value));
        if outcome.measure == Measure::Latency {
            return;
        }
        page.paragraph("From the slowest link on:");
    } else {
        page.paragraph(&format!("The links' {what}, in {}; then the worst:", quantity.unit()));
        page.table(distribution(record, &links, value));
    }
    links.truncate(if lists_all { usize::MAX } else { WORST_SHOWN });
    let end = |rank| Some(format!("{} (rank {rank})", record.host(rank)));
    let mut columns = vec![
        Column::words("from", &links, |link| end(link.from)),
        Column::words("to", &links, |link| end(link.to)),
        Column::figures("window", &links, |link| Some(link.window?.to_string())),
    ];
    let rate = |link: &&LinkOutcome| {
        let sustained = link.sustained_messages_per_second.map(f64::recip);
        (outcome, Some(Rate([sustained, Some(link.time), link.best_time])))
    };
    columns.extend(match outcome.measure {
        Measure::Rate => rate_columns(&links.iter().map(rate).collect_vec()),
        Measure::Latency => vec![Column::figures("µs", &links, |it| Some(micros(it.time)))],
    });
    let alone = |link: &&LinkOutcome| link.alone_time.map(value);
    columns.push(Column::figures(&format!("alone\n{}", quantity.unit()), &links, alone));
    page.table(columns);
}

fn matrix(
    record: &Record,
    outcome: &Outcome,
    ranks: &[usize],
    value: impl Fn(f64) -> String,
) -> Vec<Column> {
    let times: HashMap<_, _> =
        outcome.links.iter().map(|link| ((link.from, link.to), link.judged_time())).collect();
    let mirrored =
        |from, to| times.get(&(to, from)).filter(|_| outcome.measure == Measure::Latency);
    let cell = |from, to| {
        Some(times.get(&(from, to)).or(mirrored(from, to)).map_or("-".into(), |&time| value(time)))
    };
    let keys = [
        Column::key("host", ranks, |&rank| Some(record.host(rank).into())),
        Column::key("rank", ranks, |rank| Some(rank.to_string())),
    ];
    let columns =
        ranks.iter().map(|&to| Column::figures(&to.to_string(), ranks, |&from| cell(from, to)));
    keys.into_iter().chain(columns).collect()
}

/// Quantiles of `links`, which are sorted worst first, within hosts and across them.
fn distribution(
    record: &Record,
    links: &[&LinkOutcome],
    value: impl Fn(f64) -> String,
) -> Vec<Column> {
    let (within, across): (Vec<&LinkOutcome>, Vec<_>) =
        links.iter().partition(|link| record.host(link.from) == record.host(link.to));
    let mut classes = vec![("across hosts", across), ("within a host", within)];
    classes.retain(|(_, links)| !links.is_empty());
    let quantile = |(title, percent): (&str, usize)| {
        Column::figures(title, &classes, |(_, links)| {
            Some(value(links[(links.len() - 1) * percent / 100].judged_time()))
        })
    };
    let keys = [
        Column::key("", &classes, |&(name, _)| Some(name.into())),
        Column::key("links", &classes, |(_, links)| Some(links.len().to_string())),
    ];
    let shown = [("worst", 0), ("1%", 1), ("10%", 10), ("median", 50), ("90%", 90), ("best", 100)];
    keys.into_iter().chain(shown.map(quantile)).collect()
}
