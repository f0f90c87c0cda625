//! The parts of the page: points, and the cards that show them.

use maud::{Html, Output, ToHtml, html};
use serde_json::Value;

use crate::points::{distinct, grouped};
use crate::record::{Outcome, Record};
use crate::units;

/// A measured point, and the run that it belongs to.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub run: usize,
    pub visit: usize,
    pub label: &'a str,
    pub record: &'a Record,
    pub outcome: &'a Outcome,
    /// The median of a latency, or the sustained time per message of a rate.
    pub seconds: f64,
}

impl Point<'_> {
    /// The words that tell this point from others of its pattern, leaving out `axis`: the name
    /// of a parameter, or `size`.
    pub fn words(&self, axis: &str) -> Vec<String> {
        let outcome = self.outcome;
        let params = outcome.params.keys().zip(outcome.param_words());
        let mut words = vec![self.label.to_owned(), outcome.transport.clone()];
        words.extend(params.filter(|(name, _)| *name != axis).map(|(_, word)| word));
        words.extend((axis != "size").then(|| units::bytes(outcome.size)));
        words
    }

    /// A rank of this point's run, with its host.
    pub fn rank_name(&self, rank: usize) -> String {
        format!("{} ({rank})", self.record.host(rank))
    }
}

/// Points by the card that they share: one pattern and one measure.
pub fn by_pattern<'a>(points: impl IntoIterator<Item = Point<'a>>) -> Vec<Vec<Point<'a>>> {
    let groups = grouped(points, |point| (&point.outcome.pattern, point.outcome.measure));
    groups.into_iter().map(|(_, group)| group).collect()
}

/// Points in series along `axis`, named by the words that not all of them share.
pub fn series<'a>(points: &[Point<'a>], axis: &str) -> Vec<(String, Vec<Point<'a>>)> {
    let series = grouped(points.iter().copied(), |it| (it.run, it.visit, it.words(axis)));
    let mut common = series.first().map(|(key, _)| key.2.clone()).unwrap_or_default();
    common.retain(|word| series.iter().all(|(key, _)| key.2.contains(word)));
    let name = |words: &[String], points: &[Point]| {
        let own = distinct(words.iter().filter(|word| !common.contains(word)).map(String::as_str));
        if own.is_empty() { points[0].outcome.transport.clone() } else { own.join(" · ") }
    };
    series.into_iter().map(|(key, points)| (name(&key.2, &points), points)).collect()
}

/// A chart with a menu of views.
pub struct Card {
    pub title: String,
    pub caption: String,
    /// The name and the Plotly figure of each view.
    pub views: Vec<(String, Value)>,
}

impl Card {
    /// A card for one group of [`by_pattern`].
    pub fn new(points: &[Point], what: &str, caption: &str, views: Vec<(String, Value)>) -> Self {
        let title = format!("{}: {what}", points[0].outcome.pattern);
        Self { title, caption: caption.into(), views }
    }
}

pub fn outcomes<'a>(points: &[Point<'a>]) -> Vec<&'a Outcome> {
    points.iter().map(|point| point.outcome).collect()
}

impl ToHtml for Card {
    fn append_html_to(&self, output: &mut Output) {
        output.push(html! {
            figure {
                .heading {
                    h3 { (self.title) }
                    @match self.views.as_slice() {
                        [(only, _)] => span { (only) },
                        views => select aria-label="View" {
                            @for (name, _) in views { option { (name) } }
                        },
                    }
                }
                .chart {}
                figcaption { (self.caption) }
                @for (_, figure) in &self.views {
                    // Without a `<`, no text in the JSON can end the script.
                    script type="application/json" {
                        (Html::from_already_escaped(figure.to_string().replace('<', "\\u003c")))
                    }
                }
            }
        });
    }
}
