//! Ranks with a barrier and counts of their own, and what they know of each other.

use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;

use super::duties::{Duty, duties};
use super::step::Spec;
use crate::host::placement::{self, Seat};
use crate::record::Rank;
use crate::report::hostlist::short_name;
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

    /// What each rank of the job does at a point. All call this.
    pub(super) fn duties_at(&self, spec: &Spec, seed: u64) -> Result<Vec<Duty>> {
        duties(spec, &self.world, seed, |names| {
            self.control.broadcast(0, || self.load_hosts(names))
        })
    }

    fn load_hosts(&self, names: &[String]) -> Result<Vec<usize>> {
        let hosts = self.ranks.iter().enumerate().unique_by(|(_, it)| &it.host).collect_vec();
        let by_name = hosts.iter().flat_map(|(rank, it)| {
            [&it.host, short_name(&it.host)].map(|name| (name.to_lowercase(), *rank))
        });
        let by_name = by_name.into_group_map();
        let find = |name: &String| {
            by_name.get(&name.to_lowercase()).ok_or_else(|| {
                let known = units::some_of(hosts.iter().map(|(_, it)| &it.host));
                refused!("--load-hosts names {name}, which is not in the job; choose among {known}")
            })
        };
        let found: Vec<_> =
            names.iter().map(find).flatten_ok().map_ok(|&rank| rank).try_collect()?;
        match found.into_iter().unique().collect_vec() {
            found if found.contains(&0) => Err(refused!(
                "{} has rank 0, which keeps the record and is measured; leave it out of --load-hosts",
                self.control.host
            )),
            found if found.len() < 2 => {
                Err(refused!("load takes two hosts or more; name another in --load-hosts"))
            }
            found => Ok(found),
        }
    }

    /// Divides the job by its duties, and lets each rank `work` with those that have the same.
    pub(super) fn divide<T>(&self, duties: Vec<Duty>, work: impl FnOnce(&Group) -> T) -> T {
        if duties.is_empty() {
            return work(self);
        }
        let is_member = |rank: usize| duties[rank] == duties[self.control.rank];
        work(&Group {
            control: &self.control.split(|rank| duties[rank].group()),
            world: world_of(&self.world, &duties),
            machine: self.machine.split(|seat| duties[self.seats[seat].rank].group()),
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
        if self.duties.iter().any(|duty| duty.makes_load()) {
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
