//! Which CPU each thread of a machine gets. Pure, so that every rank there finds the same.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{cpus, machine};
use crate::transport::affinity;
use crate::{Result, refused, units};

/// What a rank has to run on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seat {
    pub rank: usize,
    pub host: String,
    /// The launcher's mask: each CPU with its core.
    pub cpus: Vec<(usize, usize)>,
    pub obtainable: Vec<usize>,
    /// How many CPUs' time the host's ranks may use.
    pub quota: usize,
    pub memory: u64,
    /// The room in `/dev/shm`.
    pub shared_memory: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Each thread's CPU. Empty on a crowded machine, where the scheduler does better.
    pub cpus: Vec<usize>,
    pub oversubscribed: bool,
    /// Whether two of the machine's threads are on one core.
    pub shares_core: bool,
    /// How many threads the lower ranks on the host have.
    pub first_on_host: usize,
}

impl Seat {
    pub fn here(rank: usize, host: String) -> Self {
        let cpus = affinity::allowed().into_iter().map(|cpu| (cpu, cpus::core(cpu))).collect();
        let (obtainable, quota) = cpus::obtainable();
        let (memory, shared_memory) = (machine::available_memory(), machine::shared_memory());
        Self { rank, host, cpus, obtainable, quota, memory, shared_memory }
    }
}

/// Places `threads[i]` threads on each of a machine's `seats[i]`, and tells about seat `own`.
pub fn place(seats: &[Seat], threads: &[usize], own: usize) -> Result<Placement> {
    let ranks = || seats.iter().zip(threads.iter().copied());
    let on_host = |host: &str, count| {
        ranks().take(count).filter(|(seat, _)| seat.host == host).map(|(_, threads)| threads).sum()
    };
    let first_on_host = on_host(&seats[own].host, own);
    let obtainable: BTreeSet<_> = seats.iter().flat_map(|seat| &seat.obtainable).collect();
    let crowded = Placement { oversubscribed: true, first_on_host, ..Placement::default() };
    let over_quota = |seat: &Seat| on_host(&seat.host, seats.len()) > seat.quota.max(1);
    // Under a cpuset for each rank, the quota is only that rank's.
    let has_quota = |seat: &&Seat| seat.quota < seat.obtainable.len();
    if threads.iter().sum::<usize>() > obtainable.len()
        || seats.iter().filter(has_quota).any(over_quota)
    {
        return Ok(crowded);
    }
    if let Some((seat, threads)) = ranks().find(|(seat, threads)| seat.cpus.len() < *threads) {
        return Err(refused!(
            "rank {} on {} has {threads} threads, but the launcher bound it to {} of the host's {}; \
             give mpirun `--bind-to none`, or `--map-by node:PE={threads}` (MPICH: `-bind-to \
             core:{threads}`; srun: `--cpus-per-task {threads}`)",
            seat.rank,
            seat.host,
            units::counted(seat.cpus.len(), "CPU"),
            obtainable.len(),
        ));
    }
    // The ranks with the least choice go first.
    let (mut taken, mut cores, mut cpus) = (HashSet::new(), HashSet::new(), vec![]);
    for index in (0..seats.len()).sorted_by_key(|&index| seats[index].cpus.len()) {
        for _ in 0..threads[index] {
            let mut free = seats[index].cpus.iter().filter(|(cpu, _)| !taken.contains(cpu));
            let whole = free.clone().find(|(_, core)| !cores.contains(core));
            let Some(&(cpu, core)) = whole.or_else(|| free.next()) else { return Ok(crowded) };
            taken.insert(cpu);
            cores.insert(core);
            cpus.extend((index == own).then_some(cpu));
        }
    }
    let shares_core = cores.len() < taken.len();
    Ok(Placement { cpus, oversubscribed: false, shares_core, first_on_host })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seats(masks: &[&[usize]]) -> Vec<Seat> {
        let seat = |(rank, mask): (usize, &&[usize])| Seat {
            rank,
            cpus: mask.iter().map(|&cpu| (cpu, cpu)).collect(),
            obtainable: vec![0, 1, 2, 3],
            quota: 4,
            ..Seat::default()
        };
        masks.iter().enumerate().map(seat).collect()
    }

    #[test]
    fn unbound_ranks_get_cpus_of_their_own() {
        let seats = seats(&[&[0, 1, 2, 3], &[0, 1, 2, 3], &[1]]);
        let placed = [0, 1, 2].map(|own| place(&seats, &[2, 1, 1], own).unwrap());
        assert_eq!(placed.each_ref().map(|it| &it.cpus[..]), [&[0, 2][..], &[3], &[1]]);
        assert_eq!(
            placed.map(|it| (it.oversubscribed, it.first_on_host)),
            [(false, 0), (false, 2), (false, 3)]
        );
    }

    #[test]
    fn a_narrow_binding_is_refused_only_where_a_wider_one_would_help() {
        let seats = seats(&[&[0], &[1]]);
        assert!(place(&seats, &[2, 2], 1).unwrap_err().to_string().contains("--bind-to none"));
        assert!(place(&seats, &[3, 2], 1).unwrap().oversubscribed);
    }

    #[test]
    fn whole_cores_come_first_and_siblings_are_noticed() {
        let placed = |masks: &[&[usize]], threads: &[usize]| {
            let mut seats = seats(masks);
            seats.iter_mut().flat_map(|seat| &mut seat.cpus).for_each(|(_, core)| *core /= 2);
            let Placement { cpus, shares_core, .. } = place(&seats, threads, 0).unwrap();
            (cpus, shares_core)
        };
        assert_eq!(placed(&[&[0, 1, 2, 3]], &[2]), (vec![0, 2], false));
        assert_eq!(placed(&[&[0, 1, 2, 3], &[1]], &[1, 1]), (vec![2], false));
        assert_eq!(placed(&[&[0, 1], &[2, 3]], &[2, 1]), (vec![0, 1], true));
        assert_eq!(placed(&[&[0], &[1]], &[1, 1]), (vec![0], true));
    }

    #[test]
    fn ranks_on_one_cpu_or_over_their_quota_are_crowded() {
        assert!(place(&seats(&[&[0], &[0]]), &[1, 1], 0).unwrap().oversubscribed);
        let mut limited = seats(&[&[0], &[1]]);
        limited[0].quota = 1;
        assert!(place(&limited, &[1, 1], 1).unwrap().oversubscribed);
    }
}
