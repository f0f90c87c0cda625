//! What stays the same while a group measures a step's points.

use std::sync::Arc;

use super::group::Group;
use super::impact::Baselines;
use super::journal::Journal;
use super::step::Step;
use super::watchdog::Watchdog;
use crate::Result;
use crate::record::Record;
use crate::transport::clock;

/// This rank in its job.
pub(crate) struct Job<'a> {
    pub all: Group<'a>,
    pub watchdog: &'a Watchdog,
    pub seed: u64,
    /// Whether several threads may call MPI.
    pub has_mpi_threads: bool,
    pub wants_histograms: bool,
    /// At rank 0 only.
    pub journal: Option<Arc<Journal>>,
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub job: &'a Job<'a>,
    pub group: &'a Group<'a>,
    pub step: &'a Step,
    /// The step's index in the record.
    pub index: usize,
    /// At rank 0, the step's points without load.
    pub baselines: &'a Baselines,
}

impl Scope<'_> {
    /// Changes the record at rank 0. All ranks of the group call this, and hear if it fails.
    pub fn record(self, change: impl FnOnce(&mut Record) -> Result<()>) -> Result<()> {
        let (journal, is_urgent) = (self.job.journal.as_ref(), self.step.period.is_some());
        self.group
            .control
            .agree(journal.map_or(Ok(()), |journal| journal.update(is_urgent, change)))
    }

    /// The seconds that it takes to start all ranks together.
    pub fn barrier_cost(self) -> f64 {
        let control = self.group.control;
        let once = |_| {
            let start = control.now();
            control.barrier(|| ());
            control.now() - start
        };
        let mut nanos: Vec<_> = (0..5).map(once).collect();
        control.max(&mut nanos);
        nanos.sort_unstable();
        clock::seconds(nanos[nanos.len() / 2])
    }
}
