//! How high a score the luckiest point of a sweep reaches when nothing has changed.
//!
//! This is Westfall and Young's method: deal the launches out to the two sides in other ways, and
//! note the highest score each time. It needs no normal distribution, and it knows that the points
//! of one launch move together.

use std::collections::BTreeSet;

use rand::seq::SliceRandom;
use rand_mt::Mt64;

use super::fit::Readings;
use super::launches::{ENOUGH_LAUNCHES, Launches};

/// A little under the one in twenty that is promised.
const FALSE_ALARM_RATE: f64 = 0.04;
const MOST_DEALS: usize = 500;
/// Enough to find each of the 252 deals of five launches a side.
const SHUFFLES: usize = 4000;

/// The scores for slower and for faster that chance seldom beats at any of `points`.
pub fn critical_scores<'a>(
    points: impl IntoIterator<Item = &'a Launches>,
    launches: [usize; 2],
) -> [f64; 2] {
    let deals = other_deals(launches);
    let mut highest = [vec![0.0f64; deals.len()], vec![0.0; deals.len()]];
    let mut sides = [Vec::new(), Vec::new()];
    for point in points {
        let mut pooled = Vec::from_iter(point.sides.iter().flatten());
        pooled.sort_by(|a, b| a.time.total_cmp(&b.time));
        for (index, deal) in deals.iter().enumerate() {
            sides.iter_mut().for_each(Vec::clear);
            pooled.iter().for_each(|launch| sides[deal[launch.number]].push(launch.time));
            if sides.iter().all(|side| side.len() >= ENOUGH_LAUNCHES) {
                let scores = Readings::new(&sides[0], &sides[1]).scores();
                for (highest, score) in highest.iter_mut().zip(scores) {
                    highest[index] = highest[index].max(score);
                }
            }
        }
    }
    // The true deal counts as one of those that reach its own score.
    let may_beat = (((deals.len() + 1) as f64 * FALSE_ALARM_RATE) as usize).saturating_sub(1);
    highest.map(|mut scores| {
        scores.sort_by(|a, b| b.total_cmp(a));
        scores.get(may_beat).copied().unwrap_or(f64::INFINITY)
    })
}

/// The side of each launch, in deals other than the true one. Seeded, so that verdicts repeat.
fn other_deals([old, new]: [usize; 2]) -> BTreeSet<Vec<usize>> {
    let true_deal = [vec![0; old], vec![1; new]].concat();
    let (mut deal, mut deals, mut random) = (true_deal.clone(), BTreeSet::new(), Mt64::new(1));
    for _ in 0..SHUFFLES {
        deal.shuffle(&mut random);
        if deal != true_deal && deals.len() < MOST_DEALS {
            deals.insert(deal.clone());
        }
    }
    deals
}
