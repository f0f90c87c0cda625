//! What each kind of load does to a point.

use serde_json::{Value, json};

use super::card::{Card, Point, by_pattern, series};
use super::plot::{COLOURS, literal, rounded};
use crate::record::{Figure, LOAD, plain};

const CAPTION: &str = "The time under load over the time without, with its 95% interval. At 1, the \
                       load does no harm.";

pub fn cards(points: &[Point]) -> Vec<Card> {
    let loaded = points.iter().copied().filter(|it| it.outcome.figure(&Figure::IMPACT).is_some());
    let card = |group: Vec<Point>| {
        let views = series(&group, LOAD).into_iter().map(|(name, same)| (name, figure(&same)));
        let what =
            format!("impact of load on {}", crate::options::name_of(&group[0].outcome.measure));
        Card::new(&group, &what, CAPTION, views.collect())
    };
    by_pattern(loaded).into_iter().map(card).collect()
}

fn figure(points: &[Point]) -> Value {
    let outcomes = || points.iter().map(|point| point.outcome);
    let bars = |(figure, colour): (Figure, &str)| {
        let reach = |end: usize| {
            Vec::from_iter(outcomes().map(|it| {
                Some((it.figures_ci95.get(&*figure.key)?[end] - it.figure(&figure)?).abs())
            }))
        };
        json!({
            "type": "bar", "name": figure.title, "marker": { "color": colour },
            "x": Vec::from_iter(outcomes().map(|it| it.params.get(LOAD).map(|it| literal(&plain(it))))),
            "y": Vec::from_iter(outcomes().map(|it| it.figure(&figure).map(rounded))),
            "error_y": {
                "type": "data", "symmetric": false, "arrayminus": reach(0), "array": reach(1),
                "visible": reach(0).iter().any(Option::is_some),
            },
        })
    };
    let data = [Figure::IMPACT, Figure::TAIL_IMPACT].into_iter().zip([COLOURS[5], COLOURS[4]]);
    json!({
        "data": Vec::from_iter(data.map(bars)),
        "layout": {
            "xaxis": { "type": "category", "title": { "text": "load" } },
            "yaxis": { "type": "log", "title": { "text": "times as long as without load" } },
            "shapes": [{ "type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": 1, "y1": 1, "line": { "dash": "dot", "width": 1 } }],
        },
    })
}
