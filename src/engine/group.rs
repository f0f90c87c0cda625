//! Ranks with a barrier and counts of their own, and what they know of each other.

use std::collections::HashMap;
use std::hash::Hash;

use crate::host::placement::{self, Seat};
use crate::pattern::Variant;
use crate::record::Rank;
use crate::transport::Control;
use crate::world::World;
use crate::{Result, refused, units};

pub(crate) struct Group<'a> {
    pub control: &'a Control,
    pub world: World,
    /// Its ranks on this machine, which share CPUs and a clock, and what each has to run on.
    pub machine: Control,
    pub seats: Vec<Seat>,
    /// Where each rank is; known at the job's rank 0 only.
    pub ranks: Vec<Rank>,
    /// What each rank of the job does meanwhile; empty if the group is the job.
    pub duties: Vec<Duty>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    Timed,
    Load,
    Asleep,
}

/// What each rank does at a variant's points; nothing if all are timed.
pub(super) fn duties(variant: &Variant, job: &World, seed: u64) -> Result<Vec<Duty>> {
    if variant.first_ranks.is_none() && variant.load.is_none() {
        return Ok(vec![]);
    }
    let first = variant.first_ranks.unwrap_or(job.size());
    if !(1..=job.size()).contains(&first) {
        return Err(refused!(
            "this is for the first {}, and the job has {}; start more, or give fewer --ranks",
            units::counted(first, "rank"),
            job.size()
        ));
    }
    let mut duties = vec![Duty::Timed; first];
    let active = World { rank: job.rank, hosts: job.hosts[..first].to_vec() };
    for rank in variant.load.as_ref().map_or(Ok(vec![]), |load| (load.ranks)(&active, seed))? {
        *duties.get_mut(rank).filter(|_| rank > 0).ok_or_else(|| {
            refused!("rank {rank} cannot make load; choose among ranks 1 to {}", first - 1)
        })? = Duty::Load;
    }
    duties.resize(job.size(), Duty::Asleep);
    Ok(duties)
}

/// The ranks that have this one's duty.
pub(super) fn world_of(job: &World, duties: &[Duty]) -> World {
    let is_member = |rank: &usize| duties.get(*rank) == duties.get(job.rank);
    let hosts = firsts((0..job.size()).filter(is_member).map(|rank| job.hosts[rank]));
    World { rank: (0..job.rank).filter(is_member).count(), hosts }
}

impl<'a> Group<'a> {
    /// The whole job. Ranks with one name for their `machine` share its CPUs.
    pub fn explore(control: &'a Control, machine: String) -> Self {
        let seat = Seat::here(control.rank, control.host.clone());
        let cpus = seat.cpus.iter().map(|&(cpu, _)| cpu).collect();
        let rank = Rank { rank: control.job_rank(control.rank), host: control.host.clone(), cpus };
        let (ranks, machines): (Vec<_>, Vec<_>) =
            control.gather(&(rank, machine)).into_iter().unzip();
        let (hosts, machines) = control
            .broadcast(0, || (firsts(ranks.iter().map(|it| &it.host)), firsts(machines.iter())));
        let machine = control.split(|rank| machines[rank] as usize);
        let (world, seats) = (World { rank: control.rank, hosts }, machine.all_gather(&seat));
        Self { control, world, machine, seats, ranks, duties: vec![] }
    }

    /// Divides the job by its duties, and lets each rank `work` with those that have the same.
    pub(super) fn divide<T>(&self, duties: Vec<Duty>, work: impl FnOnce(&Group) -> T) -> T {
        if duties.is_empty() {
            return work(self);
        }
        let is_member = |rank: usize| duties[rank] == duties[self.control.rank];
        work(&Group {
            control: &self.control.split(|rank| duties[rank] as usize),
            world: world_of(&self.world, &duties),
            machine: self.machine.split(|seat| duties[self.seats[seat].rank] as usize),
            seats: self.seats.iter().filter(|seat| is_member(seat.rank)).cloned().collect(),
            ranks: self.ranks.iter().filter(|it| is_member(it.rank)).cloned().collect(),
            duties,
        })
    }

    pub(super) fn seat(&self) -> &Seat {
        &self.seats[self.machine.rank]
    }

    /// CPUs for this rank's working `threads`, if a crowded machine has one for each thread that is
    /// not idle. The scheduler would leave some pairs on one CPU, at half the speed of the others.
    /// They are dealt from the first rank on, or `from_last`.
    pub(super) fn cpus_among_working(&self, threads: usize, from_last: bool) -> Vec<usize> {
        if self.duties.contains(&Duty::Load) {
            return vec![];
        }
        let mut all = vec![0; self.seats.len()];
        all[self.machine.rank] = threads as u64;
        self.machine.sum(&mut all);
        let mut all: Vec<_> = all.into_iter().map(|threads| threads as usize).collect();
        let (mut seats, mut own) = (self.seats.clone(), self.machine.rank);
        if from_last {
            seats.reverse();
            all.reverse();
            own = seats.len() - 1 - own;
        }
        placement::place(&seats, &all, own).unwrap_or_default().cpus
    }
}

/// For each name, the index of its first appearance.
fn firsts(names: impl Iterator<Item = impl Hash + Eq>) -> Vec<u32> {
    let mut seen = HashMap::new();
    names.zip(0..).map(|(name, index)| *seen.entry(name).or_insert(index)).collect()
}
