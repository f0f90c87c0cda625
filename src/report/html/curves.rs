//! Line charts: figures against size, against a count such as threads, and their tails.

use serde_json::{Value, json};

use super::card::{Card, Point, by_pattern, quantity, series};
use super::plot::{self, COLOURS, Mark, literal};
use super::steps::{self, Step};
use crate::record::{Measure, Tail};
use crate::report::points::{Quantity, distinct, grouped};
use crate::units;

const BANDS: &str = "Median latencies and sustained rates; a band is the 95% interval of the \
                     median within one launch.";
/// The parameter along which zero-copy is set against copy-out.
const CHUNKS: &str = "chunks";

type Series<'a> = (String, Vec<Point<'a>>);

/// Latency or bandwidth against size, with runs and transports overlaid.
pub fn by_size(points: &[Point]) -> Vec<Card> {
    let caption = format!(
        "{BANDS} An arrow marks a step: time grows faster than size, as at a change of protocol."
    );
    let cards = by_pattern(points.iter().copied()).into_iter().filter_map(|mut group| {
        let one_size = group.iter().all(|point| point.outcome.size == group[0].outcome.size);
        let shown_elsewhere = !swept(&group).is_empty() || !group[0].outcome.links.is_empty();
        if one_size && shown_elsewhere {
            return None;
        }
        group.sort_by_key(|point| (point.run, point.outcome.size));
        let first = quantity(&group);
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
        for count in swept(&group).into_iter().filter(|&count| count != CHUNKS) {
            let views = count_views(&group, count, quantity);
            cards.push(Card::new(&group, &format!("by {count}"), BANDS, views));
        }
    }
    cards
}

/// The modes of scatter-gather against the number of chunks.
pub fn zero_copy(points: &[Point]) -> Vec<Card> {
    let chunked = points.iter().copied().filter(|point| count_of(point, CHUNKS).is_some());
    let card = |group: Vec<Point>| {
        let views = count_views(&group, CHUNKS, quantity(&group));
        Card::new(&group, "zero-copy against copy-out", BANDS, views)
    };
    by_pattern(chunked).into_iter().map(card).collect()
}

/// Quantiles of single operations against size.
pub fn tails(points: &[Point]) -> Vec<Card> {
    let caption = "Quantiles of operations timed one by one, left out where there are too few.";
    let tailed = points.iter().copied().filter(|point| point.outcome.tail.is_some());
    let card = |mut group: Vec<Point>| {
        group.sort_by_key(|point| (point.run, point.outcome.size));
        let views = series(&group, "size").into_iter();
        let views = views.map(|(name, curve)| (name, tail_figure(&curve))).collect();
        Card::new(&group, "tail latency", caption, views)
    };
    by_pattern(tailed).into_iter().map(card).collect()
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
    let interval = point.interval(quantity);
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
    let mut layout = plot::log_log(sizes, quantity);
    layout["annotations"] = steps::arrows(found, quantity).into();
    json!({ "data": data, "layout": layout })
}

/// One view for each size.
fn count_views(group: &[Point], count: &str, quantity: Quantity) -> Vec<(String, Value)> {
    let mut points = group.to_vec();
    points.retain(|point| count_of(point, count).is_some());
    points.sort_by_key(|point| (point.outcome.size, point.run, count_of(point, count)));
    let position = |point: &Point| count_of(point, count).unwrap_or_default();
    let figure = |all: &[Series]| {
        let lines = all.iter().enumerate().flat_map(|(index, (name, line))| {
            let marks = line.iter().map(|p| mark(p, position(p) as f64, count, quantity));
            plot::line(index, name, &Vec::from_iter(marks))
        });
        let ticks = distinct(all.iter().flat_map(|(_, line)| line).map(position));
        json!({
            "data": Vec::from_iter(lines),
            "layout": {
                "xaxis": {
                    "title": { "text": literal(count) },
                    "tickvals": (ticks.len() <= 12).then_some(ticks),
                },
                "yaxis": { "title": plot::axis_title(quantity), "rangemode": "tozero" },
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
    let layout = plot::log_log(curve.iter().map(|point| point.outcome.size), Quantity::Latency);
    json!({ "data": Vec::from_iter(lines), "layout": layout })
}
