//! Plotly figures as JSON. What all figures share is in `page.js`.

use maud::ToHtml;
use serde_json::{Value, json};

use crate::points::Quantity;
use crate::units;

/// Okabe and Ito's colours, which stay apart under colour blindness, without the pale yellow.
pub const COLOURS: [&str; 7] =
    ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"];
/// Shapes repeat what the colours say.
const SYMBOLS: [&str; 7] =
    ["circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x"];

/// Text that Plotly shows as it is, although it reads tags and entities.
pub fn literal(text: &str) -> String {
    text.to_html().into_string().replace("&quot;", "\"")
}

/// `value` to the four digits that reports show.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// One marker of a line.
pub struct Mark {
    pub x: f64,
    pub y: f64,
    pub interval: Option<[f64; 2]>,
    /// Plotly's markup.
    pub hover: String,
}

/// The traces of the line with this `index` in its figure: a band, if it has one, and the line.
pub fn line(index: usize, name: &str, marks: &[Mark]) -> Vec<Value> {
    let colour = COLOURS[index % COLOURS.len()];
    let banded = marks.chunk_by(|a, b| a.interval.is_some() == b.interval.is_some());
    let bands = banded.filter(|run| run[0].interval.is_some()).map(|run| {
        let edge = |end: usize| run.iter().filter_map(move |m| Some((m.x, m.interval?[end])));
        let (x, y): (Vec<_>, Vec<_>) = edge(0).chain(edge(1).rev()).unzip();
        // A band of one point has no area, so its outline shows it.
        json!({
            "x": x, "y": y, "mode": "lines", "fill": "toself", "fillcolor": colour, "opacity": 0.2,
            "line": { "width": if run.len() == 1 { 8 } else { 0 }, "color": colour },
            "legendgroup": index.to_string(), "showlegend": false, "hoverinfo": "skip",
        })
    });
    let line = json!({
        "name": literal(name), "legendgroup": index.to_string(), "mode": "lines+markers",
        "x": Vec::from_iter(marks.iter().map(|mark| mark.x)),
        "y": Vec::from_iter(marks.iter().map(|mark| mark.y)),
        "hovertext": Vec::from_iter(marks.iter().map(|mark| &mark.hover)), "hoverinfo": "text",
        "line": { "color": colour, "width": 2 },
        "marker": { "symbol": SYMBOLS[index % SYMBOLS.len()], "size": 6 },
    });
    bands.chain([line]).collect()
}

/// Where a size lies on a logarithmic axis, on which zero needs a place.
pub fn size_position(size: u64) -> f64 {
    (size as f64).max(0.5)
}

/// A layout with logarithmic axes, of which x is labelled at some of `sizes`.
pub fn log_log(sizes: impl IntoIterator<Item = u64>, title: &str) -> Value {
    const MOST_LABELS: usize = 8;
    let sizes = std::collections::BTreeSet::from_iter(sizes);
    let span = |size: Option<&u64>| size_position(size.copied().unwrap_or(1)).log2();
    let least_gap = (span(sizes.last()) - span(sizes.first())) / MOST_LABELS as f64;
    let mut ticks = Vec::from_iter(sizes);
    ticks.dedup_by(|next, kept| span(Some(next)) - span(Some(kept)) < least_gap);
    json!({
        "xaxis": {
            "type": "log", "title": { "text": "size" },
            "tickvals": Vec::from_iter(ticks.iter().copied().map(size_position)),
            "ticktext": Vec::from_iter(ticks.iter().copied().map(units::bytes)),
        },
        "yaxis": { "type": "log", "title": { "text": literal(title) } },
    })
}

/// A name, its figure, and whether that stands out as slow.
pub type Bar = (String, f64, bool);

/// Bars from zero, the slow ones hatched in a warning colour. A few lie flat, so that their names
/// can be read; many stand upright.
pub fn bars(bars: &[Bar], quantity: Quantity) -> Value {
    const MOST_FLAT: usize = 24;
    let is_flat = bars.len() <= MOST_FLAT;
    let (names, values, orientation) = if is_flat { ("y", "x", "h") } else { ("x", "y", "v") };
    let unit = quantity.unit();
    let trace = |slow: bool| {
        let chosen = || bars.iter().filter(|bar| bar.2 == slow);
        let colour = if slow { COLOURS[1] } else { COLOURS[5] };
        json!({
            "type": "bar", "orientation": orientation,
            names: Vec::from_iter(chosen().map(|bar| literal(&bar.0))),
            values: Vec::from_iter(chosen().map(|bar| rounded(bar.1))),
            "hovertemplate": format!("%{{{names}}}<br><b>%{{{values}}} {unit}</b><extra></extra>"),
            // The outline keeps one slow bar among a thousand visible.
            "marker": {
                "color": colour, "line": { "color": colour, "width": if slow { 2.5 } else { 0.0 } },
                "pattern": { "shape": if slow { "/" } else { "" } },
            },
        })
    };
    json!({
        "data": [trace(false), trace(true)],
        "layout": {
            "showlegend": false, "barmode": "overlay",
            "bargap": if bars.len() > 100 { 0.0 } else { 0.3 },
            "height": if is_flat { (80 + 26 * bars.len()).min(520) } else { 400 },
            format!("{names}axis"): {
                "type": "category", "nticks": MOST_FLAT + 1, "showgrid": false,
                "autorange": if is_flat { json!("reversed") } else { json!(true) },
                "categoryarray": Vec::from_iter(bars.iter().map(|bar| literal(&bar.0))),
            },
            format!("{values}axis"): { "title": { "text": quantity.title() }, "hoverformat": ".4~r" },
        },
    })
}

/// A time stands out when it is this many times the median of its kind.
pub const SLOW: f64 = 1.25;

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    crate::stats::median(&Vec::from_iter(values)).unwrap_or(f64::NAN)
}
