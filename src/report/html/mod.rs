//! Records as one HTML page that opens offline, drawn by Plotly.

mod card;
mod curves;
mod links;
mod plot;
mod ranks;
mod steps;
mod tables;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::card::{Card, Point};
use super::points;
use crate::record::Record;
use crate::units::some_of;
use crate::{Result, failed, refused};

/// Lets the page run and draw, and nothing else: it cannot reach a network.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:";

/// The page for `records`, each under its label.
pub fn render(records: &[(String, Record)]) -> Result<String> {
    if records.is_empty() {
        return Err(refused!("a report needs at least one record"));
    }
    let points: Vec<_> = (records.iter().enumerate())
        .flat_map(|(run, (label, record))| {
            record.results.iter().filter_map(move |outcome| {
                Some(Point { run, label, record, outcome, seconds: points::judged_time(outcome)? })
            })
        })
        .collect();
    let charts = |cards: Vec<Card>| {
        (!cards.is_empty()).then(|| html! { .cards { @for card in &cards { (card) } } })
    };
    let sections: Vec<(&str, &str, Markup)> = [
        ("verdicts", "Verdicts", Some(tables::verdicts(records))),
        ("sizes", "By message size", charts(curves::by_size(&points))),
        ("scaling", "Scaling", charts(curves::scaling(&points))),
        ("tails", "Tails", charts(curves::tails(&points))),
        ("ranks", "Ranks", charts(ranks::cards(&points))),
        ("links", "Links", charts(links::cards(&points))),
        ("zero-copy", "Zero-copy", charts(curves::zero_copy(&points))),
        ("figures", "All figures", Some(tables::figures(&points))),
        ("setup", "Set-up", Some(tables::setup(records))),
    ]
    .into_iter()
    .filter_map(|(id, heading, body)| Some((id, heading, body?)))
    .collect();

    let labels = some_of(records.iter().map(|(label, _)| label));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "rankbench: " (labels) }
                style { (PreEscaped(include_str!("page.css"))) }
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
                (plotly_script()?)
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    Ok(page.into_string())
}

/// The first of the crate's scripts. The second is MathJax, 2 MB that would typeset host names.
fn plotly_script() -> Result<Markup> {
    let scripts = plotly::Plot::offline_js_sources();
    let plotly = scripts.split_inclusive("</script>").find(|script| script.contains("plotly.js v"));
    plotly.map(|script| PreEscaped(script.to_owned())).ok_or_else(|| failed!("Plotly is missing"))
}
