//! How a flood runs on links of some speed.

/// A window lasts so many empty round trips, and at least so many seconds.
const TRIPS_IN_WINDOW: f64 = 8.0;
const SHORTEST_WINDOW: f64 = 1e-3;
const MOST_MESSAGES: usize = 1024;
const MOST_BYTES: usize = 32 << 20;
/// A message that takes longer than this goes in pieces, or a few flows would overrun any queue.
const LONG_MESSAGE: f64 = 3e-3;
const SMALLEST_PIECE: usize = 32 << 10;

/// What the end that keeps the time has seen.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Timing {
    /// The seconds of a message, of an empty round trip, and of all.
    pub message: f64,
    pub trip: f64,
    pub whole: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Pace {
    pub size: usize,
    pub window: usize,
    pub seconds: f64,
    /// The share of those that is not timed.
    pub warm_up: f64,
}

impl Pace {
    /// For finding out how fast the links are.
    pub fn first(size: usize, window: Option<usize>) -> Self {
        Self {
            size,
            window: window.unwrap_or(((256 << 10) / size.max(1)).clamp(1, 64)),
            seconds: 0.02,
            warm_up: 0.125,
        }
    }

    /// The pace for links that did no better than `best` at this one.
    pub fn next(self, best: Timing, window: Option<usize>, least_seconds: f64) -> Self {
        let taken = best.message * self.window as f64;
        let mut each = (taken - best.trip).max(taken / 16.0) / self.window as f64;
        let (wanted, mut size) = ((TRIPS_IN_WINDOW * best.trip).max(SHORTEST_WINDOW), self.size);
        while window.is_none() && each > LONG_MESSAGE.max(wanted) && size >= 2 * SMALLEST_PIECE {
            (size, each) = (size / 2, each / 2.0);
        }
        let most = (MOST_BYTES / size.max(1)).clamp(1, MOST_MESSAGES);
        let window = window.unwrap_or(((wanted / each).round() as usize).clamp(1, most));
        let lasts = each * window as f64 + best.trip;
        let seconds =
            (20.0 * lasts).clamp(0.04, 0.09).max((8.0 * lasts).min(2.0)).max(least_seconds);
        Self { size, window, seconds, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pace(bytes_per_second: f64, trip: f64) -> (usize, usize) {
        let message = (256 << 10) as f64 / bytes_per_second + trip;
        let pace =
            Pace::first(256 << 10, None).next(Timing { message, trip, whole: 0.0 }, None, 0.0);
        (pace.size >> 10, pace.window)
    }

    #[test]
    fn a_window_covers_the_delay_and_a_slow_link_gets_pieces() {
        assert_eq!(
            [pace(25e9, 3e-6), pace(12e6, 1e-4), pace(6e6, 0.04)],
            [(256, 95), (32, 1), (256, 7)]
        );
    }
}
