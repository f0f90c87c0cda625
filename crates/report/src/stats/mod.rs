//! Samples to summaries. Pure: it knows neither MPI nor clocks.

mod impact;
mod rounds;
mod series;
mod tail;

pub use impact::{Ratio, Times};
pub use rounds::{MIN_ROUNDS, Rounds};
pub use series::{Series, median};
pub use tail::{MIN_TAIL_OPERATIONS, Recorder, TailCounts};

/// Whether a mean time is so far above the median that the median hides something.
pub fn has_stalls(mean: f64, median: f64) -> bool {
    mean > 1.1 * median
}

/// Jain's fairness index: 1 when all values are equal, 1/n when one has everything.
pub fn fairness(values: &[f64]) -> f64 {
    let (sum, squares) = values.iter().fold((0.0, 0.0), |(sum, sq), x| (sum + x, sq + x * x));
    sum * sum / (values.len() as f64 * squares)
}

#[cfg(test)]
mod tests {
    #[test]
    fn fairness_spans_from_one_nth_to_one() {
        assert_eq!(super::fairness(&[3.0, 3.0, 3.0]), 1.0);
        assert_eq!(super::fairness(&[8.0, 0.0, 0.0, 0.0]), 0.25);
        assert_eq!(super::fairness(&[1.0, 3.0]), 0.8);
    }
}
