//! The tables of points that have one measure, with a row for each.

use itertools::Itertools;

use super::columns::{Keys, Rate, micros, rate_columns};
use super::details;
use super::sheet::{Column, Page};
use crate::record::{Figure, Measure, Outcome, Record, flag, plain};
use crate::text::printable;
use crate::units::number;
use crate::{figures, points};

/// How many competing ranks' shares fit in a row.
const MOST_SHARES: usize = 8;
/// More of a pattern's own figures than this get a table of their own.
const MOST_BESIDE: usize = 2;
const TITLE_WIDTH: usize = 24;

pub(super) fn write(page: &mut Page, record: &Record, outcomes: &[&Outcome], per_rank: bool) {
    let keys = Keys::of(outcomes);
    let mut own = own_figures(outcomes);
    let mut columns = keys.columns(outcomes);
    columns.extend(match outcomes[0].measure {
        Measure::Latency => latency(outcomes, &mut own),
        Measure::Rate => rate(outcomes),
    });
    columns.push(Column::figures("slowest\nrank", outcomes, |it| {
        let has_several = it.per_rank.iter().filter(|rank| rank.time.is_some()).count() > 2;
        it.slowest_rank.filter(|_| has_several).map(|rank| rank.to_string())
    }));
    columns.push(flags(outcomes));
    columns.extend(shares(outcomes));
    if own.len() <= MOST_BESIDE {
        columns.append(&mut own);
    }
    page.table(columns);
    page.table(keys.columns(outcomes).into_iter().chain(own).collect());
    if keys.transport {
        side_by_side(page, outcomes);
    }
    if per_rank {
        details::ranks(page, record, &keys, outcomes);
    }
    details::counters(page, &keys, outcomes);
}

/// The described figures, but for the engine's, which have places of their own.
fn own_figures(outcomes: &[&Outcome]) -> Vec<Column> {
    let mut own = figures::measured(outcomes);
    own.retain(|it| ![Figure::FAIRNESS, Figure::RANK_MEAN].contains(it.figure));
    let columns = own.iter().flat_map(|scaled| {
        let title = textwrap::fill(&printable(&scaled.figure.title), TITLE_WIDTH);
        let title = format!("{title}\n{}", scaled.unit);
        let interval = |it: &&Outcome| Some(scaled.interval(it)?.map(number).join("-"));
        let has_intervals = outcomes.iter().any(|it| interval(it).is_some());
        let values = Column::figures(&title, outcomes, |it| scaled.value(it).map(number));
        [values]
            .into_iter()
            .chain(has_intervals.then(|| Column::figures("95% interval\n", outcomes, interval)))
    });
    columns.collect()
}

fn rank_mean(outcomes: &[&Outcome]) -> Column {
    Column::figures("rank mean\nµs", outcomes, |it| it.figure(&Figure::RANK_MEAN).map(micros))
}

/// With a mean over ranks, that and the pattern's `own` figures take the place of the lesser times.
fn latency(outcomes: &[&Outcome], own: &mut Vec<Column>) -> Vec<Column> {
    let time = |title, seconds: fn(&Outcome) -> Option<f64>| {
        Column::figures(title, outcomes, |it| seconds(it).map(micros))
    };
    let interval = |it: &&Outcome| Some(it.time?.ci95?.map(micros).join("-"));
    let mut columns = vec![
        time("median\nµs", |it| Some(it.time?.median)),
        Column::figures("95% interval\nin this launch", outcomes, interval),
    ];
    let p99 = time("p99\nµs", |it| Some(it.tail?.p99));
    if outcomes.iter().any(|it| it.figure(&Figure::RANK_MEAN).is_some()) {
        columns.extend([rank_mean(outcomes), p99]);
        if own.len() <= MOST_BESIDE {
            columns.append(own);
        }
    } else {
        columns.push(time("average\nµs", |it| Some(it.time?.mean)));
        columns.push(time("min\nµs", |it| Some(it.time?.min)));
        columns.extend([p99, time("p99.9\nµs", |it| it.tail?.p999)]);
    }
    columns
}

fn rate(outcomes: &[&Outcome]) -> Vec<Column> {
    let is_given = outcomes[0].params.contains_key("window");
    let window = |it: &&Outcome| it.resolved.get("window").filter(|_| !is_given).map(plain);
    let quantity = points::quantity(outcomes.iter().copied());
    let interval = |it: &&Outcome| Some(quantity.interval(it)?.map(number).join("-"));
    let rows = outcomes.iter().map(|&it| (it, points::judged_time(it).zip(it.time).map(Rate::of)));
    let mut columns = vec![Column::figures("window", outcomes, window)];
    columns.extend(rate_columns(&rows.collect_vec()));
    columns.insert(4, Column::figures("95% interval\nof the median", outcomes, interval));
    columns.push(rank_mean(outcomes));
    columns
}

/// The header has the flags that hold for every row.
fn flags(outcomes: &[&Outcome]) -> Column {
    let is_crowded = outcomes.iter().all(|it| it.has_flag(flag::OVERSUBSCRIBED));
    let is_in_header =
        |word| word == flag::SAME_HOST || (word == flag::OVERSUBSCRIBED && is_crowded);
    Column::words("flags", outcomes, |it| {
        Some(it.flags.iter().filter(|word| !is_in_header(word.as_str())).join(" "))
    })
}

/// How competing ranks share the rate.
fn shares(outcomes: &[&Outcome]) -> [Column; 2] {
    let percentages = |it: &Outcome| {
        let shares = it.per_rank.iter().filter_map(|rank| Some(rank.share? * 100.0));
        (!figures::is_alone(it)).then(|| shares.collect_vec())
    };
    let fairness = |it: &&Outcome| {
        percentages(it).and(it.figure(&Figure::FAIRNESS)).map(|index| format!("{index:.3}"))
    };
    let list = |all: Vec<f64>| match all.iter().copied().minmax_by(f64::total_cmp).into_option() {
        Some((low, high)) if all.len() > MOST_SHARES => [low, high].map(number).join(" to "),
        _ => all.iter().map(|share| format!("{share:.1}")).join(" "),
    };
    [
        Column::figures("fairness\n(Jain)", outcomes, fairness),
        Column::words("shares by rank\n%", outcomes, |it| percentages(it).map(list)),
    ]
}

/// The headlines again, with a column for each transport.
fn side_by_side(page: &mut Page, outcomes: &[&Outcome]) {
    let transports = points::grouped(outcomes.iter().copied(), |it| &it.transport);
    let params = transports.iter().flat_map(|(_, all)| Keys::of(all).params).sorted().dedup();
    let keys = Keys { transport: false, params: params.collect() };
    let rows = points::grouped(outcomes.iter().copied(), |it| {
        (it.size, keys.params.iter().map(|name| it.params.get(name)).collect_vec())
    });
    let quantity = points::quantity(outcomes.iter().copied());
    let mut columns = keys.columns(&rows.iter().map(|(_, row)| row[0]).collect_vec());
    columns.extend(transports.iter().map(|&(name, _)| {
        Column::figures(&format!("{name}\n{}", quantity.unit()), &rows, |(_, row)| {
            let outcome = row.iter().find(|it| it.transport == *name)?;
            Some(number(quantity.value(outcome, points::judged_time(outcome)?)))
        })
    }));
    page.table(columns);
}
