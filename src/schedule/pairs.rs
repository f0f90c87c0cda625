//! Ranks in pairs.

use clap::ValueEnum;
use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::world::{Partner, World};
use crate::{Result, refused};

/// A way to pair all ranks. With an odd count, one is left over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Pairing {
    /// Rank r with rank r + N/2
    #[default]
    Halves,
    /// 0 with 1, 2 with 3, and so on
    #[value(alias = "neighbors")]
    Neighbours,
    /// No pair on one host
    AcrossHosts,
    /// Drawn from the seed
    Random,
}

impl Pairing {
    /// This rank's partner; none for the spare rank.
    pub fn partner(self, world: &World, seed: u64) -> Result<Option<Partner>> {
        Ok(Partner::among(self.pairs(world, seed)?, world.rank))
    }

    /// Every pair, with its leader first.
    pub fn pairs(self, world: &World, seed: u64) -> Result<Vec<[usize; 2]>> {
        world.needs(2)?;
        let (mut ranks, half): (Vec<_>, _) = ((0..world.size()).collect(), world.size() / 2);
        let mut distance = half;
        match self {
            Self::Halves => {}
            Self::Neighbours => return Ok(ranks.as_chunks().0.to_vec()),
            Self::Random => ranks.shuffle(&mut rand_mt::Mt64::new(seed)),
            Self::AcrossHosts => {
                // A host's ranks stand together, the fullest host first, so none reaches across.
                let counts = world.hosts.iter().counts();
                ranks.sort_by_key(|&rank| {
                    (std::cmp::Reverse(counts[&world.hosts[rank]]), world.hosts[rank])
                });
                distance = world.size() - half;
            }
        }
        let pairs: Vec<_> =
            (0..half).map(|index| [ranks[index], ranks[index + distance]]).collect();
        if self == Self::AcrossHosts && pairs.iter().any(|&[a, b]| world.hosts[a] == world.hosts[b])
        {
            return Err(refused!(
                "--pairing across-hosts cannot be met, because one host has more than half of the \
                 ranks; spread them with a hostfile and `mpirun --map-by node`"
            ));
        }
        Ok(pairs)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn halves_leave_the_last_rank_over() {
        let world = World { rank: 4, hosts: vec![0; 5] };
        assert_eq!(Pairing::Halves.pairs(&world, 1), Ok(vec![[0, 2], [1, 3]]));
        assert_eq!(Pairing::Neighbours.pairs(&world, 1), Ok(vec![[0, 1], [2, 3]]));
        assert_eq!(Pairing::Halves.partner(&world, 1), Ok(None));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(300))]

        #[test]
        fn every_pairing_is_a_full_matching(hosts in prop::collection::vec(0..3u32, 2..12), seed: u64) {
            let fullest = *hosts.iter().counts().values().max().unwrap();
            let world = World { rank: 0, hosts };
            for &pairing in Pairing::value_variants() {
                let pairs = pairing.pairs(&world, seed);
                let impossible = pairing == Pairing::AcrossHosts && fullest > world.size().div_ceil(2);
                prop_assert_eq!(pairs.is_err(), impossible);
                if let Ok(pairs) = pairs {
                    prop_assert_eq!(pairs.iter().flatten().unique().count(), world.size() / 2 * 2);
                }
            }
        }
    }
}
