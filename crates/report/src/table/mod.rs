//! A record as text for people: what a run prints, and `show`.

mod columns;
mod contest;
mod details;
mod figures;
mod header;
mod histogram;
mod hosts;
mod links;
mod series;
mod sheet;

use itertools::Itertools;

use crate::record::{Links, Outcome, Record};
use crate::units;
use crate::{limits, points, text, verdict};
use sheet::Page;

const MOST_SUSPECTS_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub per_rank: bool,
    pub histograms: bool,
    pub markdown: bool,
}

/// The whole record.
pub fn record(record: &Record, style: Style) -> String {
    let steps = record.results.iter().map(|outcome| outcome.step).sorted().dedup();
    let mut all: String = steps.map(|index| step(record, index, style)).collect();
    all += &verdicts(record, style);
    all.extend(points::incompleteness(record).map(|why| text::paragraph(&format!("Note: {why}."))));
    all
}

/// One step's header and tables.
pub fn step(record: &Record, index: usize, style: Style) -> String {
    let outcomes = record.results.iter().filter(|outcome| outcome.step == index).collect_vec();
    let (measured, skipped): (Vec<&Outcome>, Vec<_>) =
        outcomes.iter().partition(|it| points::median(it).is_some());
    let mut page = Page::new(style.markdown);
    header::write(&mut page, record, index, &outcomes, &measured);
    for (_, outcomes) in points::grouped(measured.iter().copied(), |outcome| outcome.measure) {
        if outcomes[0].description.links != Some(Links::Hosts) {
            figures::write(&mut page, record, &outcomes, style.per_rank);
        }
        for outcome in outcomes {
            links::write(&mut page, record, outcome, style.per_rank);
            hosts::write(&mut page, outcome, style.per_rank);
            series::write(&mut page, outcome, style.per_rank);
            if style.histograms {
                histogram::write(&mut page, outcome);
            }
        }
    }
    contest::write(&mut page, &measured);
    for (why, outcomes) in points::grouped(skipped, |outcome| outcome.skipped.as_deref()) {
        let which = match outcomes[..] {
            [only] => only.label(),
            _ if measured.is_empty() => units::counted(outcomes.len(), "point"),
            _ => format!("{} points, from {}", outcomes.len(), outcomes[0].label()),
        };
        page.paragraph(&format!("Skipped {which}: {}.", why.unwrap_or("it has no samples")));
    }
    page.finish()
}

/// The suspects and the limits, which end a run's output.
pub fn verdicts(record: &Record, style: Style) -> String {
    let mut page = Page::new(style.markdown);
    let shown = if style.per_rank { usize::MAX } else { MOST_SUSPECTS_SHOWN };
    for suspect in record.suspects.iter().take(shown) {
        page.paragraph(&format!("Suspect: {}", verdict::sentences(suspect)));
    }
    if let Some(rest @ [_, ..]) = record.suspects.get(shown..) {
        let hosts = units::some_of(rest.iter().flat_map(|it| &it.hosts).unique());
        let more = units::counted(rest.len(), "more suspect");
        page.paragraph(&format!("And {more}, on {hosts}; --per-rank lists all."));
    }
    if let Some(command) = verdict::exclude_command(record) {
        page.verbatim(&format!("To leave them out: {}\n", text::printable(&command)));
    }
    verdict::all_clear(record).iter().for_each(|text| page.paragraph(text));
    if !record.checks.is_empty() {
        page.verbatim(&limits::table(record));
    }
    page.finish()
}
