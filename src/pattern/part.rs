//! A point, and a rank's part in it.

use std::sync::Arc;

use super::Variant;
use crate::kernel::{Task, Worker};
use crate::record::Params;
use crate::schedule::Partner;
use crate::transport::content::{Sequenced, key};
use crate::transport::{Connected, Dynamic, Wiring};
use crate::{Result, refused, units};

/// The job, as one rank sees it.
#[derive(Clone, Debug)]
pub struct World {
    pub rank: usize,
    /// For each rank, the lowest rank on its host.
    pub hosts: Vec<u32>,
}

impl World {
    pub fn size(&self) -> usize {
        self.hosts.len()
    }

    /// Refuses a job of fewer than `count` ranks.
    pub fn needs(&self, count: usize) -> Result<()> {
        if self.size() < count {
            let ranks = units::counted(self.size(), "rank");
            return Err(refused!(
                "this needs at least {count} ranks, and the job has {ranks}; start it with \
                 `mpirun -np {count} rankbench ...`"
            ));
        }
        Ok(())
    }
}

/// What differs between the visits to a point.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Visit {
    pub size: usize,
    pub window: usize,
    pub checking: bool,
    pub assigned: Option<Partner>,
}

/// A variant at one size.
pub struct Point<'a> {
    pub world: &'a World,
    pub size: usize,
    /// How many messages may be posted on a link at once.
    pub window: usize,
    /// The run's seed.
    pub seed: u64,
    /// This rank's partner in the current pairing of a survey.
    pub assigned: Option<Partner>,
    /// Whether this is the pass that verifies.
    pub(crate) checking: bool,
    /// A seed that all ranks share and that is new for each visit.
    pub(crate) visit_seed: u64,
    variant: &'a Variant,
}

impl<'a> Point<'a> {
    pub(crate) fn new(
        world: &'a World,
        variant: &'a Variant,
        visit: Visit,
        seed: u64,
        number: u64,
    ) -> Self {
        let Visit { size, window, checking, assigned } = visit;
        Self {
            world,
            size,
            window,
            seed,
            assigned,
            checking,
            visit_seed: key((seed, number)),
            variant,
        }
    }

    /// The wiring of threads with these links. A rank with no threads gets one that idles.
    pub(crate) fn wiring(&self, mut threads: Vec<Vec<crate::transport::Peer>>) -> Wiring {
        threads.resize(threads.len().max(1), vec![]);
        let Variant { post_list, signal_every, rotate, communicator, .. } = *self.variant;
        let (size, window) = (self.size, self.window);
        Wiring {
            threads,
            size,
            window,
            post_list,
            signal_every,
            rotate,
            communicator,
            ..Wiring::default()
        }
    }
}

/// Makes a worker of each endpoint.
pub(crate) type Staff = Box<dyn FnOnce(Connected, &mut Params) -> Result<Vec<Box<dyn Worker>>>>;

/// What one rank does at a point.
pub struct Part {
    pub(crate) role: &'static str,
    pub(crate) wiring: Wiring,
    pub(crate) staff: Staff,
    pub(crate) keeps_time: bool,
    pub(crate) competes: bool,
    /// A batch that the harness chooses is a multiple of this, and of the window.
    pub(crate) granule: u64,
}

impl Part {
    /// The role of a rank that takes no part.
    pub const IDLE: &'static str = "idle";

    pub(crate) fn new(role: &'static str, wiring: Wiring, staff: Staff) -> Self {
        Self { role, wiring, staff, keeps_time: true, competes: false, granule: 1 }
    }

    /// A rank that runs each task on a thread of its own. The harness checks every message.
    pub fn messaging(point: &Point, role: &'static str, tasks: Vec<Task>) -> Self {
        Self::messaging_with(point, role, tasks, None)
    }

    /// The same, where receivers do not know the sizes.
    pub fn dynamic(point: &Point, role: &'static str, tasks: Vec<Task>, dynamic: Dynamic) -> Self {
        Self::messaging_with(point, role, tasks, Some(dynamic))
    }

    pub fn idle(point: &Point) -> Self {
        Self::messaging(point, Self::IDLE, vec![Task::idle()]).untimed()
    }

    fn messaging_with(
        point: &Point,
        role: &'static str,
        tasks: Vec<Task>,
        dynamic: Option<Dynamic>,
    ) -> Self {
        let links = tasks.iter().map(|task| task.peers.clone()).collect();
        let mut wiring = Wiring { dynamic, ..point.wiring(links) };
        if point.checking {
            wiring.checker =
                Some(Arc::new(Sequenced::new(&wiring, point.world.rank, point.visit_seed)));
        }
        Self::new(role, wiring, Task::staff(tasks))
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

    /// A sample should be a whole number of runs of `steps`, or samples would not be alike.
    #[must_use]
    pub fn in_runs_of(self, steps: usize) -> Self {
        Self { granule: self.granule.max(steps as u64), ..self }
    }
}
