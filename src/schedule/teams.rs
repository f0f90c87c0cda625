//! Which ranks make load, and with whom.

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::layers::layers;
use crate::world::World;
use crate::{Result, refused, units};

/// Each rank of an all-to-all has a connection to every other.
const LARGEST_TEAM: usize = 256;

/// Ranks that make one kind of load among themselves, in order.
#[derive(Debug, PartialEq, Eq)]
pub struct Team {
    pub kind: usize,
    pub ranks: Vec<usize>,
}

/// The lowest rank on a rank's host. In a job on one host, each rank stands for a host.
fn host_of(world: &World) -> impl Fn(usize) -> usize {
    let is_one_host = world.hosts.iter().all_equal();
    move |rank| if is_one_host { rank } else { world.hosts[rank] as usize }
}

/// About a `share` of the hosts, by their lowest ranks. Two or more are left, rank 0's among them.
pub fn drawn_hosts(world: &World, share: f64, seed: u64) -> Result<Vec<usize>> {
    let mut hosts = (0..world.size()).map(host_of(world)).unique().collect_vec();
    let count = hosts.len();
    if count < 4 {
        let has =
            units::counted(count, if world.hosts.iter().all_equal() { "rank" } else { "host" });
        return Err(refused!(
            "--load needs two hosts to make it and two to measure, or four ranks on one host, and \
             there are {has}; start more"
        ));
    }
    hosts[1..].shuffle(&mut rand_mt::Mt64::new(seed));
    Ok(hosts.split_off(count - ((share * count as f64).round() as usize).clamp(2, count - 2)))
}

/// Deals `hosts` to as many of the `kinds` as get two each. A host's ranks are in different teams.
pub fn teams(world: &World, hosts: &[usize], kinds: usize) -> Vec<Team> {
    let kinds = kinds.min(hosts.len() / 2).max(1);
    let host_of = host_of(world);
    let ranks = (0..world.size()).into_group_map_by(|&rank| host_of(rank));
    let of_kind = |kind: usize| {
        let ranks = hosts.iter().skip(kind).step_by(kinds).flat_map(|host| &ranks[host]);
        layers(world, ranks.copied()).into_iter().flat_map(move |layer| {
            let count = layer.len().div_ceil(LARGEST_TEAM);
            (0..count).map(move |first| Team {
                kind,
                ranks: layer[first..].iter().step_by(count).copied().sorted().collect(),
            })
        })
    };
    (0..kinds).flat_map(of_kind).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn world(hosts: usize, ranks_each: usize) -> World {
        World { rank: 0, hosts: (0..hosts * ranks_each).map(|it| (it % hosts) as u32).collect() }
    }

    #[test]
    fn ten_hosts_have_two_for_each_of_four_kinds_and_two_to_measure() {
        let world = world(10, 2);
        let hosts = drawn_hosts(&world, 0.8, 1).unwrap();
        assert!(
            hosts.len() == 8
                && !hosts.contains(&0)
                && hosts != drawn_hosts(&world, 0.8, 2).unwrap()
        );
        let teams = teams(&world, &hosts, 4);
        assert_eq!(teams.iter().map(|it| it.kind).collect_vec(), [0, 0, 1, 1, 2, 2, 3, 3]);
        assert!(teams.iter().all(|it| it.ranks.len() == 2 && it.ranks[0] % 10 != it.ranks[1] % 10));
    }

    #[test]
    fn four_hosts_are_enough_and_very_many_make_several_teams() {
        assert_eq!(drawn_hosts(&world(4, 1), 0.99, 1).unwrap().len(), 2);
        assert!(drawn_hosts(&world(3, 8), 0.5, 1).unwrap_err().to_string().contains("3 hosts"));
        let world = world(1000, 1);
        let teams = teams(&world, &drawn_hosts(&world, 0.8, 1).unwrap(), 1);
        assert_eq!(teams.iter().map(|it| it.ranks.len()).collect_vec(), [200; 4]);
    }
}
