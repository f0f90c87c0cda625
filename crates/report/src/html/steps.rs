//! Steps in a curve, where a change of protocol makes time grow faster than size.

use serde_json::{Value, json};

use super::card::Point;
use crate::points::{Quantity, rounds};
use crate::units;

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

/// A step as it is drawn.
pub struct Step {
    pub place: [f64; 2],
    pub factor: f64,
    pub size: u64,
    pub colour: &'static str,
}

/// Labels stand above and left of a latency curve, and below and right of a rate's.
pub fn arrows(mut steps: Vec<Step>, quantity: Quantity) -> Vec<Value> {
    let (away, anchor) = if quantity == Quantity::Latency { (-1, "right") } else { (1, "left") };
    // A step that lies further towards the labels reaches further, so that none covers another.
    steps.sort_by(|a, b| (b.place[1] * f64::from(away)).total_cmp(&(a.place[1] * f64::from(away))));
    let arrow = |(Step { place: [x, y], factor, size, colour }, index): (Step, i32)| {
        json!({
            "x": x.log10(), "y": y.log10(),
            "text": format!("{factor:.1}× the time at {}", units::bytes(size)),
            "ax": away * 30, "ay": away * (26 + 20 * index % 100), "xanchor": anchor,
            "arrowcolor": colour, "arrowhead": 2, "arrowwidth": 1.2, "standoff": 4,
            "bordercolor": colour, "bgcolor": "white", "font": { "size": 11 },
        })
    };
    steps.into_iter().zip(0..).map(arrow).collect()
}
