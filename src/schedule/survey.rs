//! Sequences of pairings that cover a whole machine.

use rand::seq::SliceRandom;

use super::Pairing;
use crate::pattern::World;
use crate::transport::content::key;
use crate::{Result, refused};

/// The most directed links that rank 0 will hold: a full matrix of about 1,400 ranks.
const MAX_LINKS: usize = 2_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Survey {
    /// Every two ranks meet once, in a round-robin tournament.
    AllPairs {
        /// One pair at a time.
        serial: bool,
        /// Only the first rank of each host.
        per_host: bool,
        /// Only this many of the rounds, drawn from the seed.
        rounds: Option<usize>,
    },
    /// This many random pairings of all ranks.
    Bisection { pairings: usize },
}

/// Pairs that talk at once. The first of each leads.
type Round = Vec<[usize; 2]>;

impl Survey {
    /// How many rounds there are, and the rounds, each made when it is needed.
    pub(crate) fn rounds(
        self,
        world: &World,
        seed: u64,
    ) -> Result<(usize, Box<dyn Iterator<Item = Round> + '_>)> {
        world.needs(2)?;
        let (serial, per_host, most) = match self {
            Self::AllPairs { serial, per_host, rounds } => (serial, per_host, rounds),
            Self::Bisection { pairings } => {
                let draw = move |number| {
                    Pairing::Random.pairs(world, key((seed, number))).unwrap_or_default()
                };
                return Ok((pairings, Box::new((0..pairings).map(draw))));
            }
        };
        let is_member = |&rank: &usize| !per_host || world.hosts[rank] as usize == rank;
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
        let rounds = numbers.into_iter().map(move |number| tournament_round(&members, number));
        Ok(match serial {
            true => (count, Box::new(rounds.flatten().map(|pair| vec![pair]))),
            false => (count, Box::new(rounds)),
        })
    }
}

/// The circle method: on an odd circle, those whose places add up to twice `number` meet. The one
/// at `number` is left over, and meets the member outside the circle if there is one.
fn tournament_round(members: &[usize], number: usize) -> Round {
    let circle = members.len().next_multiple_of(2) - 1;
    let facing =
        (1..=circle / 2).map(|step| [(number + step) % circle, (number + circle - step) % circle]);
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
        rounds: Option<usize>,
    ) -> Result<Vec<Round>> {
        let world = World { rank: 0, hosts };
        let (count, rounds) = Survey::AllPairs { serial, per_host, rounds }.rounds(&world, 1)?;
        let rounds: Vec<_> = rounds.collect();
        assert_eq!(count, rounds.len());
        Ok(rounds)
    }

    #[test]
    fn everyone_meets_once_in_about_n_rounds() {
        for ranks in (2..20).chain([1000]) {
            let rounds = all_pairs(vec![0; ranks], false, false, None).unwrap();
            assert_eq!(rounds.len(), ranks - 1 + ranks % 2);
            assert!(rounds.iter().all(|round| round.iter().flatten().all_unique()));
            assert!(rounds.into_iter().flatten().sorted().eq((0..ranks).array_combinations()));
        }
    }

    #[test]
    fn serial_and_per_host_narrow_it() {
        let rounds = all_pairs(vec![0, 0, 2, 2, 4], true, true, None).unwrap();
        assert_eq!(rounds.into_iter().sorted().collect_vec(), [[[0, 2]], [[0, 4]], [[2, 4]]]);
    }

    #[test]
    fn a_very_large_machine_is_sampled_or_refused() {
        let rounds = |most| all_pairs(vec![0; 10_000], false, false, most);
        assert!(rounds(None).unwrap_err().to_string().contains("--rounds 200"));
        assert_eq!(rounds(Some(20)).unwrap().into_iter().flatten().unique().count(), 100_000);
    }
}
