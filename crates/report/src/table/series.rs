//! A timed run in a few lines, however long it was.

use itertools::Itertools;

use super::sheet::{Column, Page};
use crate::points::Quantity;
use crate::record::{Links, Outcome, Speed};
use crate::series;
use crate::units::number;

const SPELLS_SHOWN: usize = 10;

/// With `lists_all`, every spell gets a line and every interval a row.
pub(super) fn write(page: &mut Page, outcome: &Outcome, lists_all: bool) {
    let Some(summary) = series::summary(outcome) else { return };
    if lists_all {
        page.table(intervals(outcome));
    }
    page.paragraph(&summary);
    let by_weight = outcome.spells.iter().sorted_by(|a, b| b.weight().total_cmp(&a.weight()));
    let shown = by_weight.take(if lists_all { usize::MAX } else { SPELLS_SHOWN });
    for spell in shown.sorted_by(|a, b| a.offset.total_cmp(&b.offset)) {
        page.paragraph(&format!("Spell at {}", series::spell(outcome, spell)));
    }
    if !lists_all && outcome.spells.len() > SPELLS_SHOWN {
        page.paragraph("Those are the worst; --per-rank lists more.");
    }
    let is_soak = outcome.description.links == Some(Links::Changing);
    let notes = outcome.diagnosis.iter().filter(|_| is_soak).flat_map(|it| &it.notes);
    notes.for_each(|note| page.paragraph(&format!("{note}.")));
}

fn intervals(outcome: &Outcome) -> Vec<Column> {
    let (rows, quantity) = (&outcome.series, Quantity::of(outcome));
    let value = |speed: Speed| Some(number(quantity.value(outcome, speed.seconds())));
    let unit = quantity.unit();
    vec![
        Column::key("start", rows, |it| Some(it.start.clone())),
        Column::figures("seconds", rows, |it| Some(number(it.seconds))),
        Column::figures(&format!("all\n{unit}"), rows, |it| value(it.speed)),
        Column::figures("p99\nµs", rows, |it| Some(number(it.tail?.p99 * 1e6))),
        Column::figures("max\nµs", rows, |it| Some(number(it.tail?.max * 1e6))),
        Column::figures(&format!("worst\n{unit}"), rows, |it| value(it.worst.speed)),
        Column::words("on", rows, |it| Some(it.worst.hosts.join(", "))),
    ]
}
