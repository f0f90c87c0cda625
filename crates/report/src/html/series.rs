//! A timed run: its figures over time, and its hosts against time.

use serde_json::{Value, json};

use super::card::{Card, Point, by_pattern, series};
use super::plot::{COLOURS, literal, rounded};
use crate::points::{Quantity, is_time};
use crate::record::{Interval, Measure, Outcome};

pub fn cards(points: &[Point]) -> Vec<Card> {
    let timed = points.iter().copied().filter(|point| !point.outcome.series.is_empty());
    let cards = by_pattern(timed).into_iter().flat_map(|group| {
        let card = |what: &str, caption, figure: fn(&Outcome) -> Value| {
            let views = series(&group, "").into_iter();
            let views = views.map(|(name, same)| (name, figure(same[0].outcome))).collect();
            let what = format!("{} {what}", Quantity::of(group[0].outcome).name());
            Card::new(&group, &what, caption, views)
        };
        [
            card(
                "over time",
                "Spells are shaded. Old intervals are merged, and keep their worst.",
                lines,
            ),
            card(
                "by host",
                "Each host's slowest rank in each interval. Brighter is slower.",
                heat_map,
            ),
        ]
    });
    cards.collect()
}

/// The start of each interval and the end of the last, in milliseconds of Unix time.
fn edges(outcome: &Outcome) -> Vec<f64> {
    let ends = outcome.series.iter().map(|it| moment(&it.start, it.seconds));
    let starts = outcome.series.iter().map(|it| moment(&it.start, 0.0));
    starts.chain(ends.rev().take(1)).collect()
}

fn moment(start: &str, seconds_later: f64) -> f64 {
    let start = humantime::parse_rfc3339(start)
        .ok()
        .and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
    (1e3 * (start.unwrap_or_default().as_secs_f64() + seconds_later)).round()
}

fn time_axis() -> Value {
    json!({ "type": "date", "title": { "text": "time (UTC)" } })
}

fn lines(outcome: &Outcome) -> Value {
    type Line = (&'static str, fn(&Interval) -> Option<f64>);
    const LINES: [Line; 4] = [
        ("all ranks", |it| Some(it.speed.seconds())),
        ("worst rank", |it| Some(it.worst.speed.seconds())),
        ("p99", |it| Some(it.tail?.p99)),
        ("max", |it| Some(it.tail?.max)),
    ];
    let (quantity, is_latency) = (Quantity::of(outcome), outcome.measure == Measure::Latency);
    // The last interval's figure reaches to its end.
    let steps = || outcome.series.iter().chain(outcome.series.last());
    let line = |((name, seconds), colour): (Line, &str)| {
        let value = |it| seconds(it).map(|seconds| rounded(quantity.value(outcome, seconds)));
        json!({
            "name": name, "mode": "lines", "line": { "shape": "hv", "color": colour, "width": 1.5 },
            "x": edges(outcome), "y": Vec::from_iter(steps().map(value)),
            "text": Vec::from_iter(steps().map(|it| literal(&it.worst.hosts.join(", ")))),
            "hovertemplate": format!("%{{x}}<br><b>%{{y}} {}</b><br>worst on %{{text}}", quantity.unit()),
        })
    };
    let data = LINES.into_iter().zip(COLOURS).take(if is_latency { 4 } else { 2 }).map(line);
    let spells = outcome.spells.iter().map(|it| {
        json!({
            "type": "rect", "x0": moment(&it.start, 0.0), "x1": moment(&it.start, it.seconds),
            "yref": "paper", "y0": 0, "y1": 1, "layer": "below",
            "fillcolor": COLOURS[4], "opacity": 0.25, "line": { "width": 1, "color": COLOURS[4] },
        })
    });
    json!({
        "data": Vec::from_iter(data),
        "layout": {
            "xaxis": time_axis(), "shapes": Vec::from_iter(spells),
            "yaxis": {
                "title": { "text": quantity.title() }, "rangemode": "tozero",
                "type": if is_latency { "log" } else { "linear" },
            },
        },
    })
}

fn heat_map(outcome: &Outcome) -> Value {
    let (quantity, hosts) = (Quantity::of(outcome), &outcome.series_hosts);
    let cell = |host: usize, interval: &Interval| {
        let seconds = f64::from((*interval.hosts.get(host)?)?).recip();
        (is_time(seconds) || seconds == f64::INFINITY)
            .then(|| rounded(quantity.value(outcome, seconds)))
    };
    let row = |host| Vec::from_iter(outcome.series.iter().map(|it| cell(host, it)));
    let unit = quantity.unit();
    json!({
        "data": [{
            "type": "heatmap", "x": edges(outcome), "hoverongaps": false,
            "y": Vec::from_iter(hosts.iter().map(|host| literal(host))),
            "z": Vec::from_iter((0..hosts.len()).map(row)),
            // From zero, or noise would fill the scale.
            "zmin": 0, "zmax": (0..hosts.len()).flat_map(row).flatten().fold(0.0, f64::max),
            "colorscale": "Viridis", "reversescale": outcome.measure == Measure::Rate,
            "colorbar": { "title": { "text": unit }, "thickness": 12, "len": 0.75, "tickformat": "~r" },
            "hovertemplate": format!("%{{y}}, %{{x}}<br><b>%{{z}} {unit}</b><extra></extra>"),
        }],
        "layout": {
            "showlegend": false, "xaxis": time_axis(),
            "yaxis": { "type": "category", "nticks": 24, "autorange": "reversed", "showgrid": false },
        },
    })
}
