//! A diagnosis: bars for the slowest hosts.

use super::card::{Card, Point, by_pattern, series};
use super::plot;
use crate::points::{self, Quantity};

const SLOWEST_SHOWN: usize = 16;

pub fn cards(points: &[Point]) -> Vec<Card> {
    let has_hosts =
        |point: &Point| point.outcome.diagnosis.as_ref().is_some_and(|it| !it.hosts.is_empty());
    let card = |group: Vec<Point>| {
        let views = series(&group, "").into_iter().filter_map(|(name, same)| {
            let (outcome, quantity) = (same[0].outcome, Quantity::of(same[0].outcome));
            let rows = points::against_like(outcome.diagnosis.as_ref()?).into_iter();
            let bars = rows.filter_map(|(it, _)| {
                Some((it.label(), quantity.value(outcome, it.time?), it.is_suspect))
            });
            let mut bars: Vec<_> = bars.collect();
            let usual = plot::median(bars.iter().map(|bar| bar.1));
            bars.truncate(SLOWEST_SHOWN);
            bars.push(("median of all hosts".into(), usual, false));
            Some((name, plot::bars(&bars, quantity)))
        });
        let what = format!("{} of the slowest hosts, alone", Quantity::of(group[0].outcome).name());
        Card::new(&group, &what, "Hatched hosts are suspects.", views.collect())
    };
    by_pattern(points.iter().copied().filter(has_hosts)).into_iter().map(card).collect()
}
