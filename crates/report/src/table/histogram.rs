//! A latency's histogram as a table with bars.

use itertools::Itertools;

use super::columns::micros;
use super::sheet::{Column, Page};
use crate::record::{Bin, Measure, Outcome};

const LONGEST_BAR: f64 = 40.0;

pub(super) fn write(page: &mut Page, outcome: &Outcome) {
    if outcome.measure != Measure::Latency {
        return;
    }
    let all: f64 = outcome.histogram.iter().map(|bin| bin.operations as f64).sum();
    if all == 0.0 {
        return page.paragraph(&format!("No operation of {} was timed singly.", outcome.label()));
    }
    // A long tail would take a row for every few operations.
    let is_thin = |bin: &Bin| (bin.operations as f64) < all / 100.0;
    let bins = outcome.histogram.iter().copied().coalesce(|a, b| {
        let joined = Bin { to: b.to, operations: a.operations.saturating_add(b.operations), ..a };
        if is_thin(&a) && is_thin(&b) && b.to <= 2.0 * a.from { Ok(joined) } else { Err((a, b)) }
    });
    let rows = bins.scan(0.0, |so_far, bin| {
        *so_far += bin.operations as f64;
        Some((bin, *so_far))
    });
    let rows = rows.collect_vec();
    let most = rows.iter().map(|(bin, _)| bin.operations).max().unwrap_or(1) as f64;
    let bar = |bin: &Bin| "█".repeat((LONGEST_BAR * bin.operations as f64 / most).round() as usize);
    page.paragraph(&format!("Histogram of {}: {all} operations.", outcome.label()));
    page.table(vec![
        Column::figures("from\nµs", &rows, |(bin, _)| Some(micros(bin.from))),
        Column::figures("below\nµs", &rows, |(bin, _)| Some(micros(bin.to))),
        Column::figures("operations", &rows, |(bin, _)| Some(bin.operations.to_string())),
        Column::figures("so far\n%", &rows, |(_, sum)| Some(format!("{:.2}", 100.0 * sum / all))),
        Column::words("", &rows, |(bin, _)| Some(bar(bin))),
    ]);
}
