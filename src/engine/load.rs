//! The ranks that are not timed: they make load, or sleep, until the timed ones are done.
//!
//! The whole job meets when the load has been checked, when it is running, and when the timed group
//! has finished.

use std::time::Duration;

use super::measurement::Measurement;
use super::scope::Job;
use super::step::Shape;
use super::visit::Resources;
use crate::Result;
use crate::pattern::{Timing, Worker};
use crate::transport::abort::or_end_job;
use crate::transport::{Control, clock};

/// The load's ranks look this often whether they may stop.
const STRETCH_SECONDS: f64 = 0.05;
/// Their agreement takes a step between any two slices.
const MOST_SLICES: u64 = 16;

/// The ranks at work have a watchdog of their own, so a wait for them is never a stall.
pub(super) fn sleep_until_all_meet(job: &Job) {
    let pulse = job.watchdog.control_pulse();
    job.all.control.barrier(|| {
        pulse.end_wait();
        std::thread::sleep(Duration::from_millis(2));
    });
}

/// Calibrates a team's load like any point, and runs it from one meeting of the job to the next.
/// Gives the bytes a second that this rank sent between them.
pub(super) fn run(resources: &mut Resources, load: &mut Measurement) -> Result<f64> {
    let (job, team) = (load.scope.job.all.control, load.scope.group.control);
    load.choose_window(resources)?;
    let shape = Shape { checking: false, ..load.timed_shape() };
    let rate = load.visit(resources, shape, |load, visit| {
        load.choose_batch(visit)?;
        let runs = STRETCH_SECONDS / (load.pace.iteration_seconds * visit.granule as f64);
        let slices = (runs as u64).clamp(1, MOST_SLICES);
        let slice = (runs as u64 / slices).max(1) * visit.granule;
        visit.with_only_worker(|worker| {
            let mut presser = Presser { worker, team, slice, slices };
            presser.until_all_meet(job);
            let (start, before) = (job.now(), presser.worker.ledger().tally.sent_bytes);
            presser.until_all_meet(job);
            let bytes = worker.ledger().tally.sent_bytes - before;
            let rate = bytes as f64 / clock::seconds(job.now() - start);
            worker.run(slice, Timing::Whole)?;
            team.barrier(|| worker.progress());
            worker.take_tally().map(|_| rate)
        })
    })?;
    load.verify_briefly(resources, 0.0).map(|()| rate)
}

struct Presser<'a> {
    worker: &'a mut dyn Worker,
    team: &'a Control,
    /// A stretch is so many slices of so many iterations.
    slices: u64,
    slice: u64,
}

impl Presser<'_> {
    /// The ranks leave a barrier at different times, and all need the same count of stretches.
    fn until_all_meet(&mut self, job: &Control) {
        self.stretch(true);
        job.barrier(|| _ = self.stretch(true));
        while self.stretch(false) {}
    }

    /// Says whether any rank `is_waiting`. They agree on that while the load goes on, or queues would empty.
    fn stretch(&mut self, is_waiting: bool) -> bool {
        let mut slices = std::iter::repeat_n(self.slice, self.slices as usize);
        let goes_on = self.team.any(is_waiting, || {
            or_end_job(self.worker.run_on(slices.next().unwrap_or(0)));
            self.worker.progress();
        });
        slices.for_each(|slice| or_end_job(self.worker.run_on(slice)));
        goes_on
    }
}
