//! Records as one HTML page that opens offline, drawn by Plotly.

mod card;
mod curves;
mod histograms;
mod hosts;
mod impacts;
mod links;
mod plot;
mod ranks;
mod series;
mod steps;
mod tables;

use maud::{DOCTYPE, Html, html};

use self::card::{Card, Point};
use crate::points;
use crate::record::Record;
use crate::units::some_of;
use crate::{Result, refused, words};

/// Lets the page run and draw, and nothing else: it cannot reach a network.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:";

/// The page for `records`, each under its label.
pub fn render(records: &[(String, Record)]) -> Result<String> {
    if records.is_empty() {
        return Err(refused!("a report needs at least one record"));
    }
    let mut points = Vec::new();
    for (run, (label, record)) in records.iter().enumerate() {
        points.extend(points::visits(record).filter_map(|(visit, outcome)| {
            Some(Point {
                run,
                visit,
                label,
                record,
                outcome,
                seconds: points::judged_time(outcome)?,
            })
        }));
    }
    let charts = |cards: Vec<Card>| {
        (!cards.is_empty()).then(|| html! { .cards { @for card in &cards { (card) } } })
    };
    let section = |id: &str, heading: &str, body: Option<Html>| {
        Some((id.to_owned(), heading.to_owned(), body?))
    };
    let mut sections = vec![
        section("verdicts", "Verdicts", Some(tables::verdicts(records))),
        section("time", "Over time", charts(series::cards(&points))),
        section("load", "Under load", charts(impacts::cards(&points))),
        section("sizes", "By message size", charts(curves::by_size(&points))),
        section("scaling", "Scaling", charts(curves::scaling(&points))),
        section("tails", "Tails", charts(curves::tails(&points))),
        section("histograms", "Histograms", charts(histograms::cards(&points))),
        section("hosts", "Hosts", charts(hosts::cards(&points))),
        section("ranks", "Ranks", charts(ranks::cards(&points))),
        section("links", "Links", charts(links::cards(&points))),
    ];
    for (side, cards) in curves::contests(&points) {
        let capital = side.chars().take(1).flat_map(char::to_uppercase);
        let heading = String::from_iter(capital.chain(side.chars().skip(1)));
        sections.push(section(&words::canonical(&side), &heading, charts(cards)));
    }
    sections.extend([
        section("further", "Further figures", charts(curves::further(&points))),
        section("figures", "All figures", Some(tables::figures(&points))),
        section("setup", "Set-up", Some(tables::setup(records))),
    ]);
    let sections = Vec::from_iter(sections.into_iter().flatten());

    let labels = some_of(records.iter().map(|(label, _)| label));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "rankbench: " (labels) }
                style { (Html::from_already_escaped_const(include_str!("page.css"))) }
            }
            body {
                header { h1 { "rankbench" } p { (labels) } }
                nav { @for (id, heading, _) in &sections { a href={ "#" (id) } { (heading) } } }
                main {
                    noscript { "The charts need JavaScript. The tables hold the same figures." }
                    @for (id, heading, body) in &sections {
                        section id=(id) { h2 { (heading) } (body) }
                    }
                }
                script { (Html::from_already_escaped_const(include_str!("../../vendor/plotly/plotly-cartesian.min.js"))) }
                script { (Html::from_already_escaped_const(include_str!("page.js"))) }
            }
        }
    };
    Ok(page.into_string())
}
