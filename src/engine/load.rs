//! The ranks that are not timed: they make load, or sleep, until the timed ones are done.
//!
//! The whole job meets twice: when the load is running, and when the timed group has finished.

use std::time::Duration;

use super::measurement::Measurement;
use super::pass::Pass;
use super::scope::Job;
use super::visit::Resources;
use crate::Result;
use crate::transport::abort::or_end_job;

/// The load's ranks look this often whether they may stop.
const BATCH_SECONDS: f64 = 0.02;

/// The timed ranks have a watchdog of their own, so a wait for them is never a stall.
pub(super) fn sleep_until_all_meet(job: &Job) {
    let pulse = job.watchdog.control_pulse();
    job.all.control.barrier(|| {
        pulse.end_wait();
        std::thread::sleep(Duration::from_millis(2));
    });
}

/// Verifies and calibrates the load like any point, and runs it until the job meets again.
pub(super) fn run(resources: &mut Resources, load: &mut Measurement) -> Result<()> {
    let (job, group) = (load.scope.job.all.control, load.scope.group.control);
    load.verify_first(resources)?;
    load.choose_window(resources)?;
    load.visit(resources, load.timed_shape(), |load, visit| {
        load.choose_batch(visit)?;
        let batches = BATCH_SECONDS / (load.pace.batch as f64 * load.pace.iteration_seconds);
        let pass = Pass::untimed(load.pace.batch * (batches.ceil() as u64).max(1), 1);
        // Its ranks leave a barrier at different times, and all need the same count of batches.
        let mut go_on = |is_waiting| {
            let goes_on = group.any(is_waiting, || ());
            goes_on.then(|| or_end_job(load.pass(visit, pass))).is_some()
        };
        go_on(true);
        for _meeting in 0..2 {
            job.barrier(|| _ = go_on(true));
            while go_on(false) {}
        }
        Ok(())
    })?;
    load.verify_last(resources)
}
