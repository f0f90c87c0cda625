//! What the ranks find out about each other before anything is measured.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Journal, Watchdog};
use crate::Result;
use crate::host::machine;
use crate::host::placement::{self, Seat};
use crate::pattern::World;
use crate::record::{Rank, Record};
use crate::transport::mpi::{Control, Scope};

/// This rank in its job.
pub(crate) struct Site<'a> {
    pub control: &'a Control,
    pub watchdog: &'a Watchdog,
    pub world: World,
    /// The ranks of this machine, and this one's place among them.
    pub seats: Vec<Seat>,
    pub own_seat: usize,
    pub seed: u64,
    /// At rank 0 only.
    pub journal: Option<Arc<Journal>>,
}

impl<'a> Site<'a> {
    /// Also gives, at rank 0, where every rank is.
    pub fn explore(
        control: &'a mut Control,
        watchdog: &'a Watchdog,
        seed: u64,
    ) -> (Self, Vec<Rank>) {
        let seat = Seat::here(control.rank, control.host.clone());
        let cpus = seat.cpus.iter().map(|&(cpu, _)| cpu).collect();
        let rank = Rank { rank: control.rank, host: control.host.clone(), cpus };
        let (ranks, machines): (Vec<_>, Vec<_>) =
            control.gather(Scope::Job, &(rank, machine::identity())).into_iter().unzip();
        let (hosts, machines) = control
            .broadcast(0, || (firsts(ranks.iter().map(|it| &it.host)), firsts(machines.iter())));
        control.join_machine(machines[control.rank] as usize);
        let (seats, (own_seat, _)) =
            (control.all_gather(Scope::Machine, &seat), control.place_in(Scope::Machine));
        let world = World { rank: control.rank, hosts };
        (Self { control, watchdog, world, seats, own_seat, seed, journal: None }, ranks)
    }

    /// CPUs for this rank's working `threads`, if a crowded machine has one for each thread that is
    /// not idle. The scheduler would leave some pairs on one CPU, at half the speed of the others.
    pub fn cpus_among_working(&self, threads: usize) -> Vec<usize> {
        let mut all = vec![0; self.seats.len()];
        all[self.own_seat] = threads as u64;
        self.control.sum(Scope::Machine, &mut all);
        let all: Vec<_> = all.into_iter().map(|threads| threads as usize).collect();
        placement::place(&self.seats, &all, self.own_seat).unwrap_or_default().cpus
    }

    /// Changes the record at rank 0. All ranks call this, and hear if it fails.
    pub fn record(&self, change: impl FnOnce(&mut Record) -> Result<()>) -> Result<()> {
        self.control.agree(self.journal.as_ref().map_or(Ok(()), |journal| journal.update(change)))
    }
}

/// For each name, the index of its first appearance.
fn firsts<'a>(names: impl Iterator<Item = &'a String>) -> Vec<u32> {
    let mut seen = HashMap::new();
    names.zip(0..).map(|(name, index)| *seen.entry(name).or_insert(index)).collect()
}
