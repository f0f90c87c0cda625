//! Passes that run a point's kernel on seeded content, with a buffer for each slot.

use super::calibrate::{default_window, first_window};
use super::crew::Pass;
use super::reduce::Findings;
use super::track::Track;
use crate::Result;
use crate::pattern::{Checks, Visit};

/// A brief check has as many steps as fit into its time, up to this many.
const MOST_BRIEF_STEPS: u64 = 128;

/// Enough steps to use a slot again and to end on part of a window, and for small messages a
/// second whole window.
fn thorough_steps(message: usize, window: usize) -> u64 {
    let windows = if message.saturating_mul(window) > 1 << 18 { 1 } else { 2 };
    (windows * window + 1) as u64
}

impl Track<'_> {
    /// Before anything is timed or sized, since a library may connect with a link's first message.
    pub fn verify_first(&mut self) -> Result<()> {
        let window = self.spec.variant.window.unwrap_or(first_window(self.plan.message));
        // A survey has many links to get through, and checks each again when it has been timed.
        let steps = match self.spec.variant.survey {
            Some(_) => window as u64,
            None => thorough_steps(self.plan.message, window),
        };
        self.verify(window, steps, true)
    }

    /// Between rounds, for about this long.
    pub fn verify_briefly(&mut self, seconds: f64) -> Result<()> {
        let steps = ((seconds / self.pace.step_seconds) as u64).clamp(1, MOST_BRIEF_STEPS);
        self.verify(self.pace.window.min(first_window(self.plan.message)), steps, false)
    }

    /// After the last sample, with the window that was timed as far as memory allows.
    pub fn verify_last(&mut self) -> Result<()> {
        let chosen = self.pace.window.min(default_window(self.plan.message));
        let window = self.spec.variant.window.unwrap_or(chosen);
        self.verify(window, window as u64 + 1, false)
    }

    /// Every link of a sender that has several gets a message; with `all_sizes`, drawn sizes vary.
    fn verify(&mut self, window: usize, steps: u64, all_sizes: bool) -> Result<()> {
        if self.spec.variant.checks == Checks::Nothing {
            return Ok(());
        }
        self.visit(Visit { window, checking: true, ..self.timed_visit() }, |_, session| {
            let varied = if all_sizes { session.granule.min(1024) } else { 0 };
            let count = steps.max(varied).max(session.links);
            session.pass(Pass::untimed(count, 1), &mut Findings::default()).map(drop)
        })
    }
}
