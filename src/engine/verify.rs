//! Passes that run a point's kernel on seeded content, with a buffer for each slot.

use super::measurement::Measurement;
use super::pace::{default_window, first_window};
use super::pass::Pass;
use super::step::Shape;
use super::visit::Resources;
use crate::Result;
use crate::pattern::Checks;

/// A brief check has as many iterations as fit into its time, up to this many.
const MOST_BRIEF_ITERATIONS: u64 = 128;

/// Enough iterations to use a slot again and to end on part of a window, and for small messages a
/// second whole window.
fn thorough_iterations(message: usize, window: usize) -> u64 {
    let windows = if message.saturating_mul(window) > 1 << 18 { 1 } else { 2 };
    (windows * window + 1) as u64
}

impl Measurement<'_> {
    /// Before anything is timed or sized, since a library may connect with a link's first message.
    pub fn verify_first(&mut self, resources: &mut Resources) -> Result<()> {
        let window = self.spec.variant.window.unwrap_or(first_window(self.admission.message));
        // A driver has many links to get through, and checks each again when it has been timed.
        let iterations = match self.spec.variant.driver {
            Some(_) => window as u64,
            None => thorough_iterations(self.admission.message, window),
        };
        self.verify(resources, window, iterations, true)
    }

    /// Between rounds, for about this long.
    pub fn verify_briefly(&mut self, resources: &mut Resources, seconds: f64) -> Result<()> {
        let iterations =
            ((seconds / self.pace.iteration_seconds) as u64).clamp(1, MOST_BRIEF_ITERATIONS);
        self.verify(
            resources,
            self.pace.window.min(first_window(self.admission.message)),
            iterations,
            false,
        )
    }

    /// After the last sample, with the window that was timed as far as memory allows.
    pub fn verify_last(&mut self, resources: &mut Resources) -> Result<()> {
        let chosen = self.pace.window.min(default_window(self.admission.message));
        let window = self.spec.variant.window.unwrap_or(chosen);
        self.verify(resources, window, window as u64 + 1, false)
    }

    /// Every link of a sender that has several gets a message; with `all_sizes`, drawn sizes vary.
    fn verify(
        &mut self,
        resources: &mut Resources,
        window: usize,
        iterations: u64,
        all_sizes: bool,
    ) -> Result<()> {
        if self.spec.variant.checks == Checks::Nothing {
            return Ok(());
        }
        // Brief checks come again, with this window.
        let recurs = window <= first_window(self.admission.message);
        self.visit(
            resources,
            Shape { window, checking: true, recurs, ..self.timed_shape() },
            |point, visit| {
                let varied = if all_sizes { visit.granule.min(1024) } else { 0 };
                let count = iterations.max(varied).max(visit.links);
                point.pass(visit, Pass::untimed(count, 1)).map(drop)
            },
        )
    }
}
