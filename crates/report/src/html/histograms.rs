//! How the times of single operations are distributed.

use serde_json::{Value, json};

use super::card::{Card, Point, by_pattern, series};
use super::plot::{COLOURS, rounded};
use crate::points::Quantity;

const CAPTION: &str = "Operations timed one by one, in 16 bins for each doubling of the time. Both \
                       axes are logarithmic, so that a few slow ones show.";

pub fn cards(points: &[Point]) -> Vec<Card> {
    let timed = points.iter().copied().filter(|point| !point.outcome.histogram.is_empty());
    let card = |group: Vec<Point>| {
        let views = series(&group, "").into_iter().map(|(name, same)| (name, figure(&same[0])));
        Card::new(&group, "latency histogram", CAPTION, views.collect())
    };
    by_pattern(timed).into_iter().map(card).collect()
}

/// An outline, since Plotly cannot give bars their widths on a logarithmic axis.
fn figure(Point { outcome, .. }: &Point) -> Value {
    /// Stands for none, below the axis.
    const FLOOR: f64 = 0.1;
    let corners = outcome.histogram.iter().flat_map(|bin| {
        let [from, to] = [bin.from, bin.to].map(|it| rounded(Quantity::Latency.value(outcome, it)));
        let top = bin.operations as f64;
        [(from, FLOOR), (from, top), (to, top), (to, FLOOR)]
    });
    let (x, y): (Vec<_>, Vec<_>) = corners.unzip();
    let most = y.iter().copied().fold(1.0, f64::max);
    json!({
        "data": [{
            "x": x, "y": y, "mode": "lines", "fill": "toself", "hoveron": "points",
            "line": { "color": COLOURS[0], "width": 1 },
            "hovertemplate": "%{x} µs: <b>%{y:.0f}</b><extra></extra>",
        }],
        "layout": {
            "showlegend": false,
            "xaxis": { "type": "log", "title": { "text": Quantity::Latency.title() } },
            "yaxis": {
                "type": "log", "title": { "text": "operations" },
                "range": [-0.3, most.log10() + 0.1],
            },
        },
    })
}
