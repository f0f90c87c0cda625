//! What each rank of the job does while a point is measured.

use super::step::Spec;
use crate::pattern::LoadHosts;
use crate::schedules::{drawn_hosts, teams};
use crate::world::World;
use crate::{Result, refused, units};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    Timed,
    Asleep,
    /// In the team of this number, which has so many ranks and makes this of the load's kinds.
    Load {
        team: usize,
        ranks: usize,
        kind: usize,
    },
}

impl Duty {
    /// The same for all ranks of a group.
    pub fn group(self) -> usize {
        match self {
            Self::Timed => 0,
            Self::Asleep => 1,
            Self::Load { team, .. } => 2 + team,
        }
    }

    pub fn makes_load(self) -> bool {
        matches!(self, Self::Load { .. })
    }
}

/// Nothing if all are timed. `find` gives the lowest rank of each host that the user has named.
pub(super) fn duties(
    Spec { variant, .. }: &Spec,
    job: &World,
    seed: u64,
    find: impl FnOnce(&[String]) -> Result<Vec<usize>>,
) -> Result<Vec<Duty>> {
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
    if let Some(load) = &variant.load {
        let active = World { rank: job.rank, hosts: job.hosts[..first].to_vec() };
        let hosts = match &load.hosts {
            LoadHosts::Share(share) => drawn_hosts(&active, *share, seed)?,
            LoadHosts::Named(names) => find(names)?,
        };
        if hosts.iter().any(|&host| host >= first) {
            return Err(refused!(
                "--load-hosts names a host beyond the first {first} ranks; give more --ranks"
            ));
        }
        for (number, team) in teams(&active, &hosts, load.kinds.len()).into_iter().enumerate() {
            let duty = match team.ranks.len() {
                ranks @ 2.. if !load.kinds.is_empty() => {
                    Duty::Load { team: number, ranks, kind: team.kind }
                }
                _ => Duty::Asleep,
            };
            team.ranks.into_iter().for_each(|rank| duties[rank] = duty);
        }
    }
    duties.resize(job.size(), Duty::Asleep);
    Ok(duties)
}
