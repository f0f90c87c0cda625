//! Line charts: figures against size, against a count such as threads, and their tails.

use itertools::Itertools;
use serde_json::{Value, json};

use super::card::{Card, Point, by_pattern, outcomes, series};
use super::plot::{self, COLOURS, Mark, literal};
use super::steps::{self, Step};
use crate::figures::{self, Scaled};
use crate::points::{Quantity, distinct, grouped, quantity};
use crate::record::{Measure, Tail, Unit};
use crate::units;

const BANDS: &str = "Median latencies and sustained rates; a band is the 95% interval of the \
                     median within one launch.";

type Series<'a> = (String, Vec<Point<'a>>);

/// Latency or bandwidth against size, with runs and transports overlaid.
pub fn by_size(points: &[Point]) -> Vec<Card> {
    let caption = format!(
        "{BANDS} An arrow marks a step: time grows faster than size, as at a change of protocol."
    );
    let cards = in_order_of_size(points).filter_map(|group| {
        let one_size = group.iter().all(|point| point.outcome.size == group[0].outcome.size);
        let shown_elsewhere = !swept(&group).is_empty() || !group[0].outcome.links.is_empty();
        if one_size && shown_elsewhere {
            return None;
        }
        let first = quantity(outcomes(&group));
        let second = (first == Quantity::Bandwidth).then_some(Quantity::MessageRate);
        let all = series(&group, "size");
        let views = [first]
            .into_iter()
            .chain(second)
            .flat_map(|quantity| paged(&all, quantity.name(), |page| size_figure(page, quantity)));
        Some(Card::new(&group, "by size", &caption, views.collect()))
    });
    cards.collect()
}

/// Figures against each count that was swept.
pub fn scaling(points: &[Point]) -> Vec<Card> {
    let mut cards = Vec::new();
    for group in by_pattern(points.iter().copied()) {
        let quantity = match group[0].outcome.measure {
            Measure::Latency => Quantity::Latency,
            Measure::Rate => Quantity::MessageRate,
        };
        let contested = figures::contest(&outcomes(&group)).and_then(|(_, axis)| axis);
        for count in swept(&group).into_iter().filter(|&count| Some(count) != contested) {
            let views = count_views(&group, count, quantity);
            cards.push(Card::new(&group, &format!("by {count}"), BANDS, views));
        }
    }
    cards
}

/// The sides of each contest along its axis, by the name of the first side.
pub fn contests(points: &[Point]) -> Vec<(String, Vec<Card>)> {
    let cards = by_pattern(points.iter().copied()).into_iter().filter_map(|group| {
        let (contest, axis) = figures::contest(&outcomes(&group))?;
        let views = count_views(&group, axis?, quantity(outcomes(&group)));
        let card = Card::new(&group, &contest.sides.join(" against "), BANDS, views);
        Some((contest.sides[0].clone(), card)).filter(|(_, card)| !card.views.is_empty())
    });
    grouped(cards, |(side, _)| side.clone())
        .into_iter()
        .map(|(side, cards)| (side, cards.into_iter().map(|(_, card)| card).collect()))
        .collect()
}

/// The figures that patterns describe, against size.
pub fn further(points: &[Point]) -> Vec<Card> {
    let cards = in_order_of_size(points).filter_map(|group| {
        let (all, mut views) = (series(&group, "size"), Vec::new());
        for scaled in figures::measured(&outcomes(&group)) {
            views.extend(paged(&all, &scaled.figure.title, |page| further_figure(page, &scaled)));
        }
        let caption = "One value for each point; a band is its 95% interval, where it has one.";
        (!views.is_empty()).then(|| Card::new(&group, "further figures", caption, views))
    });
    cards.collect()
}

/// Quantiles of single operations against size.
pub fn tails(points: &[Point]) -> Vec<Card> {
    let caption = "Quantiles of operations timed one by one, left out where there are too few.";
    let tailed = points.iter().filter(|point| point.outcome.tail.is_some());
    let card = |group: Vec<Point>| {
        let views = series(&group, "size").into_iter();
        let views = views.map(|(name, curve)| (name, tail_figure(&curve))).collect();
        Card::new(&group, "tail latency", caption, views)
    };
    in_order_of_size(tailed).map(card).collect()
}

fn in_order_of_size<'a>(
    points: impl IntoIterator<Item = &'a Point<'a>>,
) -> impl Iterator<Item = Vec<Point<'a>>> {
    let groups = by_pattern(points.into_iter().copied()).into_iter();
    groups.update(|group| group.sort_by_key(|point| (point.run, point.outcome.size)))
}

/// A line for each series.
fn lines(all: &[Series], mark: impl Fn(&Point) -> Option<Mark>) -> Vec<Value> {
    let line = |(index, (name, curve)): (usize, &Series)| {
        plot::line(index, name, &Vec::from_iter(curve.iter().filter_map(&mark)))
    };
    all.iter().enumerate().flat_map(line).collect()
}

fn count_of(point: &Point, name: &str) -> Option<u64> {
    point.outcome.params.get(name)?.as_u64()
}

/// The parameters that are counts and take several values.
fn swept<'a>(points: &[Point<'a>]) -> Vec<&'a str> {
    let names = points.iter().flat_map(|point| point.outcome.params.keys().map(String::as_str));
    let mut names = distinct(names);
    names.retain(|name| distinct(points.iter().filter_map(|p| count_of(p, name))).len() > 1);
    names
}

/// Views of as many series as there are colours.
fn paged(all: &[Series], name: &str, figure: impl Fn(&[Series]) -> Value) -> Vec<(String, Value)> {
    let pages = all.len().div_ceil(COLOURS.len());
    let view = |(index, page)| match pages {
        1 => (name.to_owned(), figure(page)),
        _ => (format!("{name}, part {} of {pages}", index + 1), figure(page)),
    };
    all.chunks(COLOURS.len()).enumerate().map(view).collect()
}

fn mark(point: &Point, x: f64, axis: &str, quantity: Quantity) -> Mark {
    let outcome = point.outcome;
    let interval = quantity.interval(outcome);
    let place = count_of(point, axis).map_or(units::bytes(outcome.size), |count| count.to_string());
    let median = outcome.time.filter(|_| outcome.measure == Measure::Rate);
    let median = median
        .map(|time| format!("median {}, ", units::number(quantity.value(outcome, time.median))));
    let range = interval.map(|ends| {
        format!(" ({}95%: {})", median.unwrap_or_default(), ends.map(units::number).join(" to "))
    });
    let flags = outcome.flags.iter().map(|flag| format!(", {flag}")).collect::<String>();
    let hover = format!(
        "<b>{}</b>{}<br>{}<br>{}",
        quantity.show(outcome, point.seconds),
        range.unwrap_or_default(),
        literal(&format!("{axis} {place} · {}", point.words(axis).join(" · "))),
        literal(&format!("{} samples{flags}", outcome.samples)),
    );
    Mark { x, y: quantity.value(outcome, point.seconds), interval, hover }
}

fn size_figure(all: &[Series], quantity: Quantity) -> Value {
    let (mut data, mut found) = (Vec::new(), Vec::new());
    for (index, (name, curve)) in all.iter().enumerate() {
        let marks: Vec<_> = (curve.iter())
            .map(|point| mark(point, plot::size_position(point.outcome.size), "size", quantity))
            .collect();
        // Empty messages have no bandwidth, which a logarithmic axis cannot show.
        let empty = marks.iter().take_while(|mark| mark.y <= 0.0).count();
        data.extend(plot::line(index, name, &marks[empty..]));
        found.extend(steps::find(curve).into_iter().map(|step| Step {
            place: [marks[step].x, marks[step].y],
            factor: curve[step].seconds / curve[step - 1].seconds,
            size: curve[step].outcome.size,
            colour: COLOURS[index],
        }));
    }
    let sizes = all.iter().flat_map(|(_, curve)| curve).map(|point| point.outcome.size);
    let mut layout = plot::log_log(sizes, &quantity.title());
    layout["annotations"] = steps::arrows(found, quantity).into();
    json!({ "data": data, "layout": layout })
}

fn further_figure(all: &[Series], scaled: &Scaled) -> Value {
    let outcomes = || all.iter().flat_map(|(_, curve)| curve).map(|point| point.outcome);
    let mut values = outcomes().filter(|it| it.size > 0).filter_map(|it| scaled.value(it));
    let is_log = scaled.figure.unit != Unit::Number && values.all(|value| value > 0.0);
    let mark = |point: &Point| {
        let Point { outcome, .. } = point;
        let y = scaled.value(outcome).filter(|&y| y > 0.0 || !is_log)?;
        let words = literal(&point.words("").join(" · "));
        let hover = format!("<b>{} {}</b><br>{words}", units::number(y), scaled.unit);
        let (x, interval) = (plot::size_position(outcome.size), scaled.interval(outcome));
        Some(Mark { x, y, interval, hover })
    };
    let title = format!("{} ({})", scaled.figure.title, scaled.unit);
    let mut layout = plot::log_log(outcomes().map(|it| it.size), title.trim_end_matches(" ()"));
    if !is_log {
        (layout["yaxis"]["type"], layout["yaxis"]["rangemode"]) =
            ("linear".into(), "tozero".into());
    }
    json!({ "data": lines(all, mark), "layout": layout })
}

/// One view for each size.
fn count_views(group: &[Point], count: &str, quantity: Quantity) -> Vec<(String, Value)> {
    let mut points = group.to_vec();
    points.retain(|point| count_of(point, count).is_some());
    points.sort_by_key(|point| (point.outcome.size, point.run, count_of(point, count)));
    let position = |point: &Point| count_of(point, count).unwrap_or_default();
    let figure = |all: &[Series]| {
        let ticks = distinct(all.iter().flat_map(|(_, line)| line).map(position));
        json!({
            "data": lines(all, |it| Some(mark(it, position(it) as f64, count, quantity))),
            "layout": {
                "xaxis": {
                    "title": { "text": literal(count) },
                    "tickvals": (ticks.len() <= 12).then_some(ticks),
                },
                "yaxis": { "title": { "text": quantity.title() }, "rangemode": "tozero" },
            },
        })
    };
    let mut sizes = grouped(points, |point| point.outcome.size);
    // The first view is the one on show, so a size at which the count was swept goes there.
    sizes.sort_by_key(|(_, points)| !swept(points).contains(&count));
    let views =
        sizes.iter().map(|(size, at)| paged(&series(at, count), &units::bytes(*size), figure));
    views.flatten().collect()
}

fn tail_figure(curve: &[Point]) -> Value {
    let quantiles = |tail: Tail| [Some(tail.p50), Some(tail.p99), tail.p999, Some(tail.max)];
    let lines = ["p50", "p99", "p99.9", "max"].into_iter().enumerate().flat_map(|(index, name)| {
        let marks = curve.iter().filter_map(|Point { outcome, .. }| {
            let tail = outcome.tail?;
            let seconds = quantiles(tail)[index]?;
            let hover = format!(
                "<b>{name} {}</b><br>size {}, {} operations",
                Quantity::Latency.show(outcome, seconds),
                units::bytes(outcome.size),
                tail.operations
            );
            let y = Quantity::Latency.value(outcome, seconds);
            Some(Mark { x: plot::size_position(outcome.size), y, interval: None, hover })
        });
        plot::line(index, name, &Vec::from_iter(marks))
    });
    let sizes = curve.iter().map(|point| point.outcome.size);
    let layout = plot::log_log(sizes, &Quantity::Latency.title());
    json!({ "data": Vec::from_iter(lines), "layout": layout })
}
