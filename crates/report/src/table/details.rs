//! The tables below the main one: each rank's summary, and the counters.

use itertools::Itertools;

use super::columns::{Keys, Rate, micros, rate_columns};
use super::sheet::{Column, Page};
use crate::points;
use crate::record::{Measure, Outcome, RankOutcome, Record};
use crate::units::{self, number};

pub(super) fn ranks(page: &mut Page, record: &Record, keys: &Keys, outcomes: &[&Outcome]) {
    let (points, ranks): (Vec<_>, Vec<&RankOutcome>) =
        outcomes.iter().flat_map(|&it| it.per_rank.iter().map(move |rank| (it, rank))).unzip();
    let mut columns = keys.columns(&points);
    columns.extend([
        Column::key("rank", &ranks, |it| Some(it.rank.to_string())),
        Column::words("host", &ranks, |it| Some(record.host(it.rank).into())),
        Column::words("role", &ranks, |it| Some(it.role.clone())),
        Column::words("peers", &ranks, |it| Some(units::some_of(&it.peers))),
        Column::figures("messages", &ranks, |it| Some(it.messages.to_string())),
    ]);
    if outcomes[0].measure == Measure::Latency {
        columns.extend([
            Column::figures("median\nµs", &ranks, |it| Some(micros(it.time?.median))),
            Column::figures("average\nµs", &ranks, |it| Some(micros(it.time?.mean))),
            Column::figures("best\nµs", &ranks, |it| Some(micros(it.time?.min))),
        ]);
    } else {
        let rates = points.iter().zip(&ranks).map(|(&outcome, rank)| {
            (outcome, points::judged_time_of(outcome, rank).zip(rank.time).map(Rate::of))
        });
        columns.extend(rate_columns(&rates.collect_vec()));
    }
    columns.push(Column::figures("share\n%", &ranks, |it| Some(number(it.share? * 100.0))));
    page.table(columns);
}

pub(super) fn counters(page: &mut Page, keys: &Keys, outcomes: &[&Outcome]) {
    let all = outcomes.iter().flat_map(|&it| it.counters.iter().map(move |counter| (it, counter)));
    let (points, counters): (Vec<_>, Vec<_>) =
        all.clone().filter(|(_, counter)| counter.unavailable.is_none()).unzip();
    let mut columns = keys.columns(&points);
    columns.extend([
        Column::words("counter", &counters, |it| Some(it.name.clone())),
        Column::words("unit", &counters, |it| it.unit.clone()),
        Column::figures("total", &counters, |it| it.total.map(number)),
        Column::figures("per message", &counters, |it| it.per_message.map(number)),
        Column::figures("per second", &counters, |it| it.per_second.map(number)),
    ]);
    page.table(columns);
    let missing = all.filter_map(|(_, it)| Some((&it.name, it.unavailable.as_ref()?))).unique();
    for (why, names) in points::grouped(missing, |(_, why)| *why) {
        let names = names.iter().map(|(name, _)| name).join(", ");
        page.paragraph(&format!("Unavailable: {names}: {why}."));
    }
}
