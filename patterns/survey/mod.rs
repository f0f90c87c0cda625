//! What `diagnose`, `all-pairs` and `soak` share: a diagnosis on the real fabric. Rank 0 decides, and the
//! others carry out its orders.

mod burn_in;
mod evidence;
mod flood;
mod greetings;
mod kernels;
mod layout;
mod leader;
mod member;
mod pace;
mod rounds;

use itertools::Itertools;
pub use layout::TopologyOption;
pub use leader::Survey;
use rankbench::pattern::{Engine, World};
use rankbench::{Result, diagnosis, refused};

/// What the points of one step share.
pub struct Common {
    pub layout: layout::Layout,
    pub memory: greetings::Memory,
}

impl Common {
    pub fn new(topology: &TopologyOption) -> std::rc::Rc<Self> {
        Self { layout: layout::Layout::new(topology), memory: Default::default() }.into()
    }

    /// Refuses a job on one host, for which `other` would do in the `pattern`'s place.
    pub fn check_hosts(&self, world: &World, pattern: &str, other: &str) -> Result<()> {
        if world.hosts.iter().all_equal() {
            return Err(refused!(
                "{pattern} needs two hosts; use a hostfile and `mpirun --map-by node`, or {other} within a host"
            ));
        }
        self.layout.check(world)
    }

    /// A survey of every adapter, which knows the dead ones.
    pub fn survey_hosts<'a, 'b>(&self, engine: &'b mut dyn Engine<'a>) -> Result<Survey<'a, 'b>> {
        let mut survey = Survey::new(engine, &self.layout, true)?;
        survey.reach(&self.memory, |site| {
            let (pairs, note) = diagnosis::neighbours(site);
            site.notes.extend(note);
            pairs
        })?;
        Ok(survey)
    }
}
