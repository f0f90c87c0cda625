//! The tables of points that have one measure, with a row for each.

use itertools::Itertools;

use super::details;
use super::sheet::{Column, Page};
use crate::record::{Measure, Outcome, Record, Time, figure, flag, plain};
use crate::report::points::{self, Quantity};
use crate::units::{self, number};

/// How many competing ranks' shares fit in a row.
const MOST_SHARES: usize = 8;

/// The columns that tell rows apart.
pub(super) struct Keys {
    transport: bool,
    params: Vec<String>,
}

impl Keys {
    pub fn of(outcomes: &[&Outcome]) -> Self {
        let all =
            outcomes.iter().flat_map(|outcome| &outcome.params).unique().map(|(name, _)| name);
        Self {
            transport: !outcomes.iter().map(|it| &it.transport).all_equal(),
            params: all.duplicates().cloned().sorted().collect(),
        }
    }

    pub fn columns(&self, rows: &[&Outcome]) -> Vec<Column> {
        let params = self.params.iter().map(|name| {
            Column::key(
                name.replace('_', "-"),
                rows.iter().map(|it| it.params.get(name).map(plain)),
            )
        });
        let transport = Column::key(
            "transport",
            rows.iter().map(|it| self.transport.then(|| it.transport.clone())),
        );
        params
            .chain([
                Column::key("size", rows.iter().map(|it| Some(units::bytes(it.size)))),
                transport,
            ])
            .collect()
    }
}

fn micros(seconds: f64) -> String {
    number(seconds * 1e6)
}

pub(super) fn write(page: &mut Page, record: &Record, outcomes: &[&Outcome], per_rank: bool) {
    let keys = Keys::of(outcomes);
    let mut columns = keys.columns(outcomes);
    columns.extend(match outcomes[0].measure {
        Measure::Latency => latency(outcomes),
        Measure::Rate => rate(outcomes),
    });
    let has_several =
        |it: &Outcome| it.per_rank.iter().filter(|rank| rank.time.is_some()).count() > 2;
    let slowest =
        |it: &&Outcome| it.slowest_rank.filter(|_| has_several(it)).map(|rank| rank.to_string());
    columns.push(Column::figures("slowest\nrank", outcomes.iter().map(slowest)));
    columns.push(Column::words("flags", flags(outcomes)));
    columns.extend(particular(outcomes));
    page.table(columns);
    page.table(keys.columns(outcomes).into_iter().chain(phases(outcomes)).collect());
    if keys.transport {
        side_by_side(page, outcomes);
    }
    if per_rank {
        details::ranks(page, record, &keys, outcomes);
    }
    details::counters(page, &keys, outcomes);
}

fn of_time(
    title: &str,
    outcomes: &[&Outcome],
    cell: impl Fn(&Outcome, Time) -> Option<String>,
) -> Column {
    Column::figures(title, outcomes.iter().map(|outcome| cell(outcome, outcome.time?)))
}

fn of_figure(title: &str, outcomes: &[&Outcome], name: &str, scale: f64) -> Column {
    Column::figures(
        title,
        outcomes
            .iter()
            .map(|it| Some(it.figures.get(name)? * scale).filter(|&it| it > 0.0).map(number)),
    )
}

fn latency(outcomes: &[&Outcome]) -> Vec<Column> {
    let of_tail = |title, cell: fn(crate::record::Tail) -> Option<f64>| {
        Column::figures(title, outcomes.iter().map(|it| cell(it.tail?).map(micros)))
    };
    let is_collective = outcomes[0].figures.contains_key(figure::RANK_MEAN_SECONDS);
    let mut columns = vec![
        of_time("median\nµs", outcomes, |_, time| Some(micros(time.median))),
        of_time("95% interval\nin this launch", outcomes, |_, time| {
            Some(time.ci95?.map(micros).join("-"))
        }),
        of_time("average\nµs", outcomes, |_, time| Some(micros(time.mean))),
        of_time("min\nµs", outcomes, |_, time| Some(micros(time.min))),
        of_tail("p99\nµs", |tail| Some(tail.p99)),
        of_tail("p99.9\nµs", |tail| tail.p999),
    ];
    if is_collective {
        columns.splice(
            2..,
            [
                of_figure("rank mean\nµs", outcomes, figure::RANK_MEAN_SECONDS, 1e6),
                of_tail("p99\nµs", |tail| Some(tail.p99)),
                Column::figures(
                    "algorithm\nMB/s",
                    outcomes.iter().map(|it| {
                        it.bytes_per_second.filter(|&it| it > 0.0).map(|it| number(it / 1e6))
                    }),
                ),
                of_figure("bus\nMB/s", outcomes, figure::BUS_BYTES_PER_SECOND, 1e-6),
            ],
        );
    }
    columns
}

fn rate(outcomes: &[&Outcome]) -> Vec<Column> {
    let is_given = outcomes[0].params.contains_key("window");
    let window =
        outcomes.iter().map(|it| it.resolved.get("window").filter(|_| !is_given).map(plain));
    let quantity = points::quantity(outcomes.iter().copied());
    let interval = |it: &Outcome, time: Time| {
        let [quick, slow] = time.ci95?.map(|seconds| number(quantity.value(it, seconds)));
        Some(format!("{slow}-{quick}"))
    };
    let rows = outcomes.iter().map(|&it| (it, points::judged_time(it).zip(it.time).map(Rate::of)));
    let mut columns = vec![Column::figures("window", window)];
    columns.extend(rate_columns(&rows.collect_vec()));
    columns.insert(4, of_time("95% interval\nof the median", outcomes, interval));
    columns
}

/// The sustained, the median and the best time per message of the job, a rank or a link.
#[derive(Clone, Copy)]
pub(super) struct Rate(pub [Option<f64>; 3]);

impl Rate {
    pub fn of((sustained, time): (f64, Time)) -> Self {
        Self([sustained, time.median, time.min].map(Some))
    }
}

/// The three rates in one unit, then the sustained one in messages if that unit is bytes.
pub(super) fn rate_columns(rows: &[(&Outcome, Option<Rate>)]) -> Vec<Column> {
    let quantity = points::quantity(rows.iter().map(|(outcome, _)| *outcome));
    let column = |index: usize, quantity: Quantity| {
        let cells =
            rows.iter().map(|&(it, rate)| Some(number(quantity.value(it, rate?.0[index]?))));
        Column::figures(
            format!("{}\n{}", ["sustained", "median", "best"][index], quantity.unit()),
            cells,
        )
    };
    let messages = (quantity != Quantity::MessageRate).then(|| column(0, Quantity::MessageRate));
    (0..3).map(|index| column(index, quantity)).chain(messages).collect()
}

/// The header has the flags that hold for every row.
fn flags<'a>(outcomes: &'a [&Outcome]) -> impl Iterator<Item = Option<String>> + 'a {
    let is_in_header = |word: &str| {
        word == flag::SAME_HOST
            || (word == flag::OVERSUBSCRIBED
                && outcomes.iter().all(|it| it.flags.iter().any(|it| it == word)))
    };
    outcomes.iter().map(move |outcome| {
        Some(outcome.flags.iter().filter(|word| !is_in_header(word)).join(" "))
            .filter(|words| !words.is_empty())
    })
}

/// The figures that only some patterns have.
fn particular(outcomes: &[&Outcome]) -> Vec<Column> {
    let shares = |it: &Outcome| it.per_rank.iter().filter_map(|rank| rank.share).collect_vec();
    let competing = |cell: fn(&Outcome, Vec<f64>) -> Option<String>| {
        outcomes.iter().map(move |it| {
            Some(shares(it)).filter(|all| all.len() > 1).and_then(|all| cell(it, all))
        })
    };
    let percent = |_: &Outcome, shares: Vec<f64>| match shares
        .iter()
        .minmax_by(|a, b| a.total_cmp(b))
        .into_option()?
    {
        (low, high) if shares.len() > MOST_SHARES => {
            Some(format!("{} to {}", number(low * 100.0), number(high * 100.0)))
        }
        _ => Some(shares.iter().map(|share| format!("{:.1}", share * 100.0)).join(" ")),
    };
    let mut columns = vec![
        Column::figures(
            "fairness\n(Jain)",
            competing(|it, _| it.figures.get(figure::FAIRNESS).map(|it| format!("{it:.3}"))),
        ),
        Column::words("shares by rank\n%", competing(percent)),
    ];
    columns.push(of_figure("successes\nM/s", outcomes, figure::SUCCESSES_PER_SECOND, 1e-6));
    columns.push(of_figure("mean pair\nMB/s", outcomes, figure::PAIR_BYTES_PER_SECOND, 1e-6));
    columns
}

/// Records a second, and where their sender's time goes.
fn phases(outcomes: &[&Outcome]) -> Vec<Column> {
    let titles = ["build\nns/msg", "copy\nns/msg", "post\nns/msg", "wait\nns/msg"];
    let phases = titles
        .into_iter()
        .zip(figure::PHASES)
        .map(|(title, name)| of_figure(title, outcomes, name, 1e9));
    [of_figure("records\nM/s", outcomes, figure::RECORDS_PER_SECOND, 1e-6)]
        .into_iter()
        .chain(phases)
        .collect()
}

/// The headlines again, with a column for each transport.
fn side_by_side(page: &mut Page, outcomes: &[&Outcome]) {
    let transports = points::grouped(outcomes.iter().copied(), |it| &it.transport);
    let params =
        transports.iter().flat_map(|(_, all)| Keys::of(all).params).sorted().dedup().collect_vec();
    let keys = Keys { transport: false, params };
    let key = |it: &&Outcome| {
        (it.size, keys.params.iter().map(|name| it.params.get(name).cloned()).collect_vec())
    };
    let rows = points::grouped(outcomes.iter().copied(), key);
    let quantity = points::quantity(outcomes.iter().copied());
    let mut columns = keys.columns(&rows.iter().map(|(_, row)| row[0]).collect_vec());
    columns.extend(transports.iter().map(|(name, _)| {
        let cell = |row: &Vec<&Outcome>| {
            row.iter()
                .find(|it| it.transport == **name)
                .and_then(|it| Some(number(quantity.value(it, points::judged_time(it)?))))
        };
        Column::figures(
            format!("{name}\n{}", quantity.unit()),
            rows.iter().map(|(_, row)| cell(row)),
        )
    }));
    page.table(columns);
}
