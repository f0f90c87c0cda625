//! Pairings in which every two ranks meet once.

use rand::seq::SliceRandom;

use crate::world::World;
use crate::{Result, refused};

/// The most directed links that rank 0 will hold: a full matrix of about 1,400 ranks.
const MAX_LINKS: usize = 2_000_000;

/// A round-robin tournament.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tournament {
    /// One pair at a time.
    pub serial: bool,
    /// Only the first rank of each host.
    pub per_host: bool,
    /// Only this many of the full pairings, drawn from the seed.
    pub most: Option<usize>,
}

/// Pairs that talk at once. The first of each leads.
type Pairs = Vec<[usize; 2]>;

impl Tournament {
    /// How many pairings there are, and the pairings, each made when it is needed.
    pub fn pairings(
        self,
        world: &World,
        seed: u64,
    ) -> Result<(usize, Box<dyn Iterator<Item = Pairs>>)> {
        world.needs(2)?;
        let Self { serial, per_host, most } = self;
        let is_member = |&rank: &usize| !per_host || world.is_first_on_host(rank);
        let members: Vec<_> = (0..world.size()).filter(is_member).collect();
        if members.len() < 2 {
            return Err(refused!(
                "--per-host needs two hosts; use a hostfile and `mpirun --map-by node`"
            ));
        }
        let mut numbers: Vec<_> = (0..members.len().next_multiple_of(2) - 1).collect();
        if let Some(most) = most {
            numbers.shuffle(&mut rand_mt::Mt64::new(seed));
            numbers.truncate(most);
        }
        if numbers.len() * members.len() > MAX_LINKS {
            let fit = MAX_LINKS / members.len();
            return Err(refused!(
                "that is over {MAX_LINKS} links; give --per-host, or --rounds {fit} or fewer"
            ));
        }
        let count = numbers.len() * if serial { members.len() / 2 } else { 1 };
        let pairings = numbers.into_iter().map(move |number| pairing(&members, number));
        Ok(match serial {
            true => (count, Box::new(pairings.flatten().map(|pair| vec![pair]))),
            false => (count, Box::new(pairings)),
        })
    }
}

/// The circle method: on an odd circle, those whose places add up to twice `number` meet. The one
/// at `number` is left over, and meets the member outside the circle if there is one.
fn pairing(members: &[usize], number: usize) -> Pairs {
    let circle = members.len().next_multiple_of(2) - 1;
    let facing = (1..=circle / 2)
        .map(|apart| [(number + apart) % circle, (number + circle - apart) % circle]);
    let places = facing.chain((circle < members.len()).then_some([number, circle]));
    places.map(|[a, b]| [members[a.min(b)], members[a.max(b)]]).collect()
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn all_pairs(
        hosts: Vec<u32>,
        serial: bool,
        per_host: bool,
        most: Option<usize>,
    ) -> Result<Vec<Pairs>> {
        let world = World { rank: 0, hosts };
        let (count, pairings) = Tournament { serial, per_host, most }.pairings(&world, 1)?;
        let pairings: Vec<_> = pairings.collect();
        assert_eq!(count, pairings.len());
        Ok(pairings)
    }

    #[test]
    fn everyone_meets_once_in_about_n_pairings() {
        for ranks in (2..20).chain([1000]) {
            let pairings = all_pairs(vec![0; ranks], false, false, None).unwrap();
            assert_eq!(pairings.len(), ranks - 1 + ranks % 2);
            assert!(pairings.iter().all(|pairs| pairs.iter().flatten().all_unique()));
            assert!(pairings.into_iter().flatten().sorted().eq((0..ranks).array_combinations()));
        }
    }

    #[test]
    fn serial_and_per_host_narrow_it() {
        let pairings = all_pairs(vec![0, 0, 2, 2, 4], true, true, None).unwrap();
        assert_eq!(pairings.into_iter().sorted().collect_vec(), [[[0, 2]], [[0, 4]], [[2, 4]]]);
    }

    #[test]
    fn a_very_large_machine_is_sampled_or_refused() {
        let pairings = |most| all_pairs(vec![0; 10_000], false, false, most);
        assert!(pairings(None).unwrap_err().to_string().contains("--rounds 200"));
        assert_eq!(pairings(Some(20)).unwrap().into_iter().flatten().unique().count(), 100_000);
    }
}
