//! Steps in a curve, where a change of protocol makes time grow faster than size.

use super::card::Point;
use crate::report::points::rounds;

/// Time may grow in proportion to size, and this much more, without making a step.
const SLACK: f64 = 1.25;
/// No later point confirms a step at the last size, where buffers also outgrow caches.
const SLACK_AT_END: f64 = 2.5;
const LEAST_STEP: f64 = 1.5;

/// The index of each point of `curve`, which is sorted by size, that lies just above a step.
pub fn find(curve: &[Point]) -> Vec<usize> {
    let fastest = |point: &Point| rounds(point.outcome)[0];
    let is_step = |&index: &usize| {
        let (before, after) = (&curve[index - 1], &curve[index]);
        let growth = after.outcome.size as f64 / before.outcome.size.max(1) as f64;
        let slack = if index + 1 == curve.len() { SLACK_AT_END } else { SLACK };
        let least = (growth * slack).max(LEAST_STEP);
        // A machine that changes speed makes steps too, but not in every round, nor lasting ones.
        let mut below = curve[index.saturating_sub(2)..index].iter();
        let mut above = curve[index..].iter().take(2);
        above.all(|p| p.seconds > before.seconds * least && fastest(p) > fastest(before) * least)
            && below.all(|point| after.seconds > point.seconds * LEAST_STEP)
    };
    (1..curve.len()).filter(is_step).collect()
}
