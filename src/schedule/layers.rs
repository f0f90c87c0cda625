//! Sets of ranks that share no host, so that all their traffic crosses the network.

use std::collections::HashMap;

use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::world::World;

/// The first of `ranks` on each host, then the second, and so on. On one host, all are one layer.
pub fn layers(world: &World, ranks: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
    let (is_one_host, mut seen) = (world.hosts.iter().all_equal(), HashMap::new());
    let mut layers: Vec<Vec<usize>> = vec![];
    for rank in ranks {
        let place = *seen
            .entry(world.hosts[rank])
            .and_modify(|it| *it += usize::from(!is_one_host))
            .or_insert(0);
        layers.resize(layers.len().max(place + 1), vec![]);
        layers[place].push(rank);
    }
    layers
}

/// The ranks before and after this one in a ring of its layer, drawn from the seed. None if it is alone.
pub fn ring_neighbours(world: &World, seed: u64) -> Option<[usize; 2]> {
    let mut ring =
        layers(world, 0..world.size()).into_iter().find(|it| it.contains(&world.rank))?;
    let mut random = rand_mt::Mt64::new(crate::seed::derive([seed, ring[0] as u64]));
    ring.shuffle(&mut random);
    let (place, count) = (ring.iter().position(|&it| it == world.rank)?, ring.len());
    (count > 1).then(|| [count - 1, 1].map(|step| ring[(place + step) % count]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(200))]

        #[test]
        fn neighbours_agree_and_are_on_other_hosts(hosts in prop::collection::vec(0..4u32, 2..12), seed: u64) {
            let of = |rank| ring_neighbours(&World { rank, hosts: hosts.clone() }, seed);
            prop_assert!(of(0).is_some());
            for (rank, [before, after]) in (0..hosts.len()).filter_map(|it| Some((it, of(it)?))) {
                prop_assert_eq!([of(before).unwrap()[1], of(after).unwrap()[0]], [rank; 2]);
                prop_assert!(after != rank && (hosts[after] != hosts[rank] || hosts.iter().all_equal()));
            }
        }
    }
}
