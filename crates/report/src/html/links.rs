//! Single links: a heat map of all pairs, and bars for the slowest.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::card::{Card, Point, by_pattern, series};
use super::plot::{self, COLOURS, literal};
use crate::points::{Pair, Quantity, is_time};
use crate::record::{LinkOutcome, Links, Measure};

const SLOWEST_SHOWN: usize = 16;
/// Cells after which a card takes no further map: about 5 MB of the page.
const CELL_BUDGET: usize = 2_000_000;
/// A map of more ranks than this is drawn only if a good part of its cells was measured.
const ALWAYS_MAPPED: usize = 256;

pub fn cards(points: &[Point]) -> Vec<Card> {
    let linked = points.iter().copied().filter(|point| links(point).next().is_some());
    let mut cards = Vec::new();
    for group in by_pattern(linked) {
        let (mut maps, mut bars, mut cells) = (Vec::new(), Vec::new(), 0);
        for (name, same) in series(&group, "") {
            let point = &same[0];
            let slowest = slowest(point);
            bars.push((name.clone(), bar_figure(point, &slowest)));
            let ranks = BTreeSet::from_iter(links(point).flat_map(|link| [link.from, link.to]));
            let area = ranks.len().pow(2);
            let is_pairing = point.outcome.description.links == Some(Links::WorstPairing);
            let is_dense = ranks.len() <= ALWAYS_MAPPED || links(point).count() * 16 >= area;
            if !is_pairing && is_dense && cells < CELL_BUDGET {
                cells += area;
                maps.push((name, heat_map(point, &Vec::from_iter(ranks), &slowest)));
            }
        }
        let what = Quantity::of(group[0].outcome).name();
        if !maps.is_empty() {
            let mut caption = "Brighter is slower; rings mark the slowest links that stand out. \
                               Drag to zoom."
                .to_owned();
            if maps.len() < bars.len() {
                caption += &format!(
                    " To keep the page small, {} of {} points have a map.",
                    maps.len(),
                    bars.len()
                );
            }
            cards.push(Card::new(&group, &format!("{what} of every link"), &caption, maps));
        }
        let caption = "Hatched links take over a quarter longer than the median link.";
        cards.push(Card::new(&group, &format!("{what} of the slowest links"), caption, bars));
    }
    cards
}

fn links<'a>(point: &Point<'a>) -> impl Iterator<Item = &'a LinkOutcome> {
    point.outcome.links.iter().filter(|link| is_time(link.judged_time()))
}

fn value(point: &Point, link: &LinkOutcome) -> f64 {
    match Quantity::of(point.outcome) {
        Quantity::Bandwidth => Pair::of_link(link).bytes_per_second / 1e6,
        quantity => quantity.value(point.outcome, link.judged_time()),
    }
}

/// The slowest links, slowest first, and whether each stands out.
fn slowest<'a>(point: &Point<'a>) -> Vec<(&'a LinkOutcome, bool)> {
    let threshold = plot::SLOW * plot::median(links(point).map(LinkOutcome::judged_time));
    let mut all: Vec<_> = links(point).collect();
    all.sort_by(|a, b| b.judged_time().total_cmp(&a.judged_time()));
    all.into_iter().take(SLOWEST_SHOWN).map(|link| (link, link.judged_time() > threshold)).collect()
}

fn arrow(point: &Point) -> &'static str {
    if point.outcome.measure == Measure::Latency { "↔" } else { "→" }
}

fn bar_figure(point: &Point, slowest: &[(&LinkOutcome, bool)]) -> Value {
    let bars = slowest.iter().map(|&(link, stands_out)| {
        let [from, to] = [link.from, link.to].map(|rank| point.rank_name(rank));
        (format!("{from} {} {to}", arrow(point)), value(point, link), stands_out)
    });
    let usual = plot::median(links(point).map(|link| value(point, link)));
    let bars = bars.chain([("median of all links".into(), usual, false)]);
    plot::bars(&Vec::from_iter(bars), Quantity::of(point.outcome))
}

/// The cells are 16-bit indices into a list of the distinct figures, which `page.js` expands:
/// under half the size of the figures themselves. Index 0 is a link that was not measured.
fn heat_map(point: &Point, ranks: &[usize], slowest: &[(&LinkOutcome, bool)]) -> Value {
    let is_latency = point.outcome.measure == Measure::Latency;
    let place = |rank| ranks.partition_point(|&other| other < rank);
    let mut figures = IndexSet::from([f64::NAN.to_bits()]);
    let mut cells = vec![[0; 2]; ranks.len().pow(2)];
    for link in links(point) {
        let (index, _) = figures.insert_full(plot::rounded(value(point, link)).to_bits());
        let cell = u16::try_from(index).unwrap_or(0).to_le_bytes();
        let (from, to) = (place(link.from), place(link.to));
        cells[from * ranks.len() + to] = cell;
        if is_latency {
            cells[to * ranks.len() + from] = cell;
        }
    }
    let name = |rank| literal(&point.rank_name(rank));
    let names = Vec::from_iter(ranks.iter().copied().map(name));
    let ringed = slowest.iter().filter(|(_, stands_out)| *stands_out);
    let (x, y): (Vec<_>, Vec<_>) = ringed.map(|(link, _)| (name(link.to), name(link.from))).unzip();
    let unit = Quantity::of(point.outcome).unit();
    let axis = |title: &str, range: [f64; 2]| {
        json!({
            "type": "category", "title": { "text": title }, "nticks": 24, "showgrid": false,
            "range": range,
        })
    };
    let end = ranks.len() as f64 - 0.5;
    json!({
        "cells": BASE64_STANDARD.encode(cells.as_flattened()),
        "figures": Vec::from_iter(figures.into_iter().map(f64::from_bits)),
        "data": [{
            "type": "heatmap", "x": names, "y": names, "hoverongaps": false,
            "colorscale": "Viridis", "reversescale": !is_latency,
            "colorbar": {
                "title": { "text": unit }, "thickness": 12, "len": 0.75, "y": 0, "yanchor": "bottom",
                "tickformat": "~r",
            },
            "hovertemplate":
                format!("%{{y}}<br>{} %{{x}}<br><b>%{{z:.4~r}} {unit}</b><extra></extra>", arrow(point)),
        }, {
            "x": x, "y": y, "mode": "markers", "cliponaxis": false, "hoverinfo": "skip",
            "marker": { "symbol": "circle-open", "size": 11, "color": COLOURS[1], "line": { "width": 2 } },
        }],
        "layout": {
            "showlegend": false, "height": 520,
            "xaxis": axis("to host (rank)", [-0.5, end]),
            "yaxis": axis("from host (rank)", [end, -0.5]),
        },
    })
}
