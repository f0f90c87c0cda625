//! A point, and a rank's part in it.

use std::sync::Arc;

use super::kernel::Kernel;
use super::worker::Task;
use crate::memory::Backing;
use crate::transport::content::Checker;
use crate::transport::{Endpoint, Exposure, Wiring};
use crate::world::{Partner, World};
use crate::{Result, record};

/// A variant at one size.
#[non_exhaustive]
pub struct Point<'a> {
    pub world: &'a World,
    pub size: usize,
    /// How many messages may be posted on a link at once.
    pub window: usize,
    /// Where the transport's buffers come from.
    pub backing: &'a Backing,
    /// The run's seed.
    pub seed: u64,
    /// The partner that the variant's driver has given this rank.
    pub assigned: Option<Partner>,
    /// Whether this visit verifies every message.
    pub checking: bool,
    /// A seed that all ranks share and that is new for each visit.
    pub visit_seed: u64,
}

/// Gives the calling rank's part at a point.
pub type Cast = dyn Fn(&Point) -> Result<Part>;

/// Who fills and checks messages in a visit that verifies.
pub(crate) enum Content {
    Kernel,
    Engine,
    Checker(Arc<dyn Checker>),
}

/// What one rank does at a point.
pub struct Part {
    /// What the rank asks of the transport. A pattern may add to it.
    pub wiring: Wiring,
    pub(crate) role: &'static str,
    pub(crate) tasks: Vec<Task>,
    pub(crate) content: Content,
    pub(crate) keeps_time: bool,
    pub(crate) competes: bool,
    /// A batch that the engine chooses is a multiple of this, and of the window.
    pub(crate) granule: u64,
}

impl Part {
    /// The role of a rank that takes no part.
    pub const IDLE: &'static str = record::IDLE;

    /// A rank that runs each task on a thread of its own. Its kernels check their own work.
    pub fn new(point: &Point, role: &'static str, mut tasks: Vec<Task>) -> Self {
        if tasks.is_empty() {
            tasks.push(Task::new(vec![], Idle));
        }
        let threads = tasks.iter().map(|task| task.peers.clone()).collect();
        let wiring =
            Wiring { threads, size: point.size, window: point.window, ..Wiring::default() };
        let content = Content::Kernel;
        Self { wiring, role, tasks, content, keeps_time: true, competes: false, granule: 1 }
    }

    /// The same, where the engine checks every message.
    pub fn messaging(point: &Point, role: &'static str, tasks: Vec<Task>) -> Self {
        Self { content: Content::Engine, ..Self::new(point, role, tasks) }
    }

    pub fn idle(point: &Point) -> Self {
        Self::messaging(point, Self::IDLE, vec![]).untimed()
    }

    /// For one-sided operations. Every rank must say this, with or without a region of its own.
    #[must_use]
    pub fn exposing(mut self, exposure: Exposure) -> Self {
        // Each atomic needs a place for its result.
        self.wiring.rotate |= exposure.atomics;
        self.wiring.exposure = Some(exposure);
        self
    }

    /// In a visit that verifies, `checker` fills and checks the messages.
    #[must_use]
    pub fn checked_by(self, checker: impl Checker + 'static) -> Self {
        Self { content: Content::Checker(Arc::new(checker)), ..self }
    }

    /// This rank's clock does not count: it only answers a peer that keeps the time.
    #[must_use]
    pub fn untimed(self) -> Self {
        Self { keeps_time: false, ..self }
    }

    /// This rank competes with others for one resource, so its share is reported.
    #[must_use]
    pub fn competing(self, competes: bool) -> Self {
        Self { competes, ..self }
    }

    /// A sample should be a whole number of such runs, or samples would not be alike.
    #[must_use]
    pub fn in_runs_of(self, iterations: usize) -> Self {
        Self { granule: self.granule.max(iterations as u64), ..self }
    }
}

struct Idle;

impl Kernel for Idle {
    fn run(&mut self, _: &mut impl Endpoint, _: u64) -> Result<()> {
        Ok(())
    }
}
