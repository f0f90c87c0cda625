//! Chooses a point's window and batch from how fast it runs, and verifies it.

use super::crew::Pass;
use super::reduce::Findings;
use super::sample::Sample;
use super::session::Session;
use super::track::Track;
use crate::Result;
use crate::host::clock;
use crate::pattern::Visit;
use crate::schedule::Partner;
use crate::transport::mpi::Scope;

const DEFAULT_WINDOW: usize = 64;
/// Smaller messages always get the default window.
const LARGE_MESSAGE: usize = 16 << 10;
/// A window lasts this many empty round trips, so that its acknowledgement costs 0.5%.
const ROUND_TRIPS_PER_WINDOW: f64 = 200.0;
/// A sample lasts this many clock readings and this many barriers, so that each costs 1%.
const OVERHEADS_PER_SAMPLE: f64 = 100.0;
const SHORTEST_SAMPLE: f64 = 250e-6;
/// Threads that share CPUs take a while just to get going.
const SHORTEST_CROWDED_SAMPLE: f64 = 2e-3;
/// After other points, large buffers take this many uses to get back into the caches.
const WARMING_WINDOWS: u64 = 4;
/// A batch this long is steady without being repeated.
pub(super) const LONG: f64 = 20e-3;

/// The widest window that is chosen automatically: at most 32 MiB, if that is two messages.
pub(super) fn widest_window(message: usize) -> usize {
    let fitting = ((32 << 20) / message.max(1))
        .clamp(if message > 256 << 20 { 1 } else { 2 }, DEFAULT_WINDOW);
    1 << fitting.ilog2()
}

/// The seconds of `count` steps: the least of a few tries, since interruptions only add.
fn time(session: &mut Session, count: u64) -> Result<f64> {
    let mut spans = |samples| session.pass(Pass::untimed(count, samples), &mut Findings::default());
    let first = spans(1)?[0].span;
    let more = if first < LONG { spans(2)? } else { vec![] };
    Ok(more.iter().map(|sample| sample.span).fold(first, f64::min))
}

impl Track<'_> {
    /// Narrows the window for large messages, as far as that leaves the figure the same.
    pub fn choose_window(&mut self, assigned: Option<Partner>) -> Result<()> {
        let widest = widest_window(self.plan.message);
        self.window = self.spec.variant.window.unwrap_or(widest);
        if self.spec.variant.window.is_some() || self.plan.message < LARGE_MESSAGE {
            return Ok(());
        }
        let alone = Visit { window: 1, ..self.timed_visit(assigned) };
        const TRIPS: u64 = 4;
        let empty = self
            .visit(Visit { size: alone.size.min(8), ..alone }, |_, session| time(session, TRIPS))?
            / TRIPS as f64;
        let full = self.visit(alone, |_, session| time(session, 1))?;
        let wanted =
            (ROUND_TRIPS_PER_WINDOW * empty).max(SHORTEST_SAMPLE) / (full - empty).max(full / 4.0);
        let narrowest = if full > LONG { 1 } else { 2 };
        self.window = (wanted.ceil().min(widest as f64) as usize)
            .max(narrowest)
            .next_power_of_two()
            .min(widest);
        Ok(())
    }

    /// Runs the kernel on seeded content, with a buffer for each slot. The span is per step.
    pub fn verify(&mut self, visit: Visit) -> Result<Sample> {
        self.visit(Visit { checking: true, ..visit }, |_, session| {
            // Every link of a sender that has several gets a message, and drawn sizes vary.
            let count = session.checked_steps.max(session.granule.min(1024));
            let sample = session.pass(Pass::untimed(count, 1), &mut Findings::default())?[0];
            Ok(Sample { span: sample.span / count as f64, ..sample })
        })
    }

    /// Sets the batch, the warm-up, and the first estimate of a step's time.
    pub fn choose_batch(&mut self, session: &mut Session) -> Result<()> {
        if let Some(messages) = self.spec.messages {
            // Fixed work is the same in every launch, down to its warm-up.
            let enough =
                ((4 << 20) / self.plan.message.max(1)).clamp(self.window, self.window.max(1000));
            (self.batch, self.warm_up) = (messages, messages.min(enough as u64));
            return session
                .pass(Pass::untimed(self.warm_up, 1), &mut Findings::default())
                .map(drop);
        }
        let mut precision = [clock::precision()];
        self.bench.site.control.max(Scope::Job, &mut precision);
        let shortest =
            if self.plan.oversubscribed { SHORTEST_CROWDED_SAMPLE } else { SHORTEST_SAMPLE };
        let for_barrier = (OVERHEADS_PER_SAMPLE * self.bench.barrier_cost()).min(LONG);
        let target =
            shortest.max(for_barrier).max(OVERHEADS_PER_SAMPLE * clock::seconds(precision[0]));
        let mut batch = session.granule;
        loop {
            let seconds = time(session, batch)?;
            let wanted = (batch as f64 * (target / seconds).min(1000.0)) as u64;
            batch = wanted.max(batch).next_multiple_of(session.granule);
            // A short batch is mostly overhead, and says too little of a long one.
            if seconds > target / 4.0 {
                break;
            }
        }
        let warm_up = batch.max(WARMING_WINDOWS * self.window as u64);
        (self.batch, self.warm_up) =
            (batch, ((LONG / 2.0 / session.step_seconds) as u64).clamp(1, warm_up));
        Ok(())
    }
}
