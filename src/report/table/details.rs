//! The tables below the main one: each rank's summary, and the counters.

use itertools::Itertools;

use super::figures::{Keys, Rate, rate_columns};
use super::sheet::{Column, Page};
use crate::record::{Measure, Outcome, RankOutcome, Record, Time};
use crate::report::points;
use crate::units::{self, number};

pub(super) fn ranks<'a>(page: &mut Page, record: &Record, keys: &Keys, outcomes: &[&'a Outcome]) {
    let (points, ranks): (Vec<_>, Vec<&RankOutcome>) =
        outcomes.iter().flat_map(|&it| it.per_rank.iter().map(move |rank| (it, rank))).unzip();
    let each = |cell: &dyn Fn(&RankOutcome) -> Option<String>| {
        ranks.iter().map(|rank| cell(rank)).collect_vec()
    };
    let latency = |title: &str, pick: fn(Time) -> f64| {
        Column::figures(format!("{title}\nµs"), each(&|it| Some(number(pick(it.time?) * 1e6))))
    };
    let mut columns = keys.columns(&points);
    columns.extend([
        Column::key("rank", each(&|it| Some(it.rank.to_string()))),
        Column::words("host", each(&|it| Some(record.host(it.rank).into()))),
        Column::words("role", each(&|it| Some(it.role.clone()))),
        Column::words(
            "peers",
            each(&|it| Some(units::some_of(&it.peers)).filter(|text| !text.is_empty())),
        ),
        Column::figures("messages", each(&|it| Some(it.messages.to_string()))),
    ]);
    if outcomes[0].measure == Measure::Latency {
        columns.extend([
            latency("median", |time| time.median),
            latency("average", |time| time.mean),
            latency("best", |time| time.min),
        ]);
    } else {
        let rate = |(&it, rank): (&&'a Outcome, &&RankOutcome)| {
            (it, points::judged_time_of(it, rank).zip(rank.time).map(Rate::of))
        };
        columns.extend(rate_columns(&points.iter().zip(&ranks).map(rate).collect_vec()));
    }
    columns.push(Column::figures("share\n%", each(&|it| it.share.map(|it| number(it * 100.0)))));
    page.table(columns);
}

pub(super) fn counters(page: &mut Page, keys: &Keys, outcomes: &[&Outcome]) {
    let all = outcomes.iter().flat_map(|&it| it.counters.iter().map(move |counter| (it, counter)));
    let (points, counters): (Vec<_>, Vec<_>) =
        all.clone().filter(|(_, counter)| counter.unavailable.is_none()).unzip();
    let mut columns = keys.columns(&points);
    columns.extend([
        Column::words("counter", counters.iter().map(|it| Some(it.name.clone()))),
        Column::words("unit", counters.iter().map(|it| it.unit.clone())),
        Column::figures("total", counters.iter().map(|it| it.total.map(number))),
        Column::figures("per message", counters.iter().map(|it| it.per_message.map(number))),
        Column::figures("per second", counters.iter().map(|it| it.per_second.map(number))),
    ]);
    page.table(columns);
    let missing = all
        .filter_map(|(_, counter)| Some((&counter.name, counter.unavailable.as_ref()?)))
        .unique();
    for (why, names) in points::grouped(missing, |(_, why)| *why) {
        page.paragraph(&format!(
            "Unavailable: {}: {why}.",
            names.iter().map(|(name, _)| name).join(", ")
        ));
    }
}
