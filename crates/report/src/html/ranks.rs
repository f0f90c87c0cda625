//! A bar for each rank that kept time.

use serde_json::Value;

use super::card::{Card, Point, by_pattern, series};
use super::plot;
use crate::points::{Quantity, grouped, is_time, judged_time_of};
use crate::record::RankOutcome;

const CAPTION: &str = "The median latency or the sustained rate of each host (rank). Hatched \
                       ranks take over a quarter longer than most in their role.";

pub fn cards(points: &[Point]) -> Vec<Card> {
    let several = points.iter().copied().filter(|point| timed(point).nth(1).is_some());
    let card = |group: Vec<Point>| {
        let views = series(&group, "").into_iter().map(|(name, same)| (name, figure(&same[0])));
        Card::new(&group, "each rank", CAPTION, views.collect())
    };
    by_pattern(several).into_iter().map(card).collect()
}

/// The number, role and time of each rank that has one.
fn timed<'a>(point: &Point<'a>) -> impl Iterator<Item = (usize, &'a str, f64)> {
    let outcome = point.outcome;
    let timed = |it: &'a RankOutcome| Some((it.rank, &*it.role, judged_time_of(outcome, it)?));
    outcome.per_rank.iter().filter_map(timed).filter(|it| is_time(it.2))
}

fn figure(point: &Point) -> Value {
    let quantity = Quantity::of(point.outcome);
    let roles = grouped(timed(point), |&(_, role, _)| role);
    let bars = roles.iter().flat_map(|(role, ranks)| {
        let slow = plot::SLOW * plot::median(ranks.iter().map(|&(.., seconds)| seconds));
        let role = if roles.len() > 1 { format!(" {role}") } else { String::new() };
        ranks.iter().map(move |&(rank, _, seconds)| {
            (point.rank_name(rank) + &role, quantity.value(point.outcome, seconds), seconds > slow)
        })
    });
    plot::bars(&Vec::from_iter(bars), quantity)
}
