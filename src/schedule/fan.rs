//! Many ranks around a few: the shape of fan-in and fan-out.

use clap::ValueEnum;

use crate::options::MAX_THREADS;
use crate::transport::Peer;
use crate::world::{Share, World};
use crate::{Result, refused, units};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum HubMode {
    /// Threads of rank 0
    Threads,
    /// Ranks 0 to N-1
    Processes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spoke {
    pub peer: Peer,
    pub share: Share,
}

/// The centre's members and the other ranks' threads are dealt to each other in turn until both
/// have all had one, so any two counts work.
#[derive(Clone, Copy, Debug)]
pub struct Fan {
    pub centres: usize,
    pub mode: HubMode,
    /// Threads in each rank outside the centre.
    pub threads: usize,
}

impl Fan {
    fn centre_ranks(self) -> usize {
        if self.mode == HubMode::Threads { 1 } else { self.centres }
    }

    pub fn is_centre(self, rank: usize) -> bool {
        rank < self.centre_ranks()
    }

    /// Refuses a centre that the job or a rank cannot hold.
    pub fn check(self, world: &World) -> Result<()> {
        world.needs(2)?;
        if self.centre_ranks() >= world.size() {
            return Err(refused!(
                "{} as processes leave none of the {} ranks to talk to them; start at least {} \
                 ranks, or use --receiver-mode threads",
                units::counted(self.centres, "receiver"),
                world.size(),
                self.centres + 1,
            ));
        }
        if self.mode == HubMode::Threads && self.centres as u64 > MAX_THREADS {
            return Err(refused!(
                "a rank has at most {MAX_THREADS} threads; use --receiver-mode processes"
            ));
        }
        Ok(())
    }

    /// The links of each of this rank's threads.
    pub fn spokes(self, world: &World, direction: Direction) -> Result<Vec<Vec<Spoke>>> {
        self.check(world)?;
        let (first, at_centre) = (self.centre_ranks(), self.is_centre(world.rank));
        let leaves = (world.size() - first) * self.threads;
        let (edges, senders) = (
            leaves.max(self.centres),
            if direction == Direction::In { leaves } else { self.centres },
        );
        let sends = at_centre == (direction == Direction::Out);
        let spoke = |edge: usize| {
            let (leaf, centre) = (edge % leaves, edge % self.centres);
            let (rank, thread) = match (at_centre, self.mode) {
                (true, _) => (first + leaf / self.threads, leaf % self.threads),
                (false, HubMode::Threads) => (0, centre),
                (false, HubMode::Processes) => (centre, 0),
            };
            let links = (edges - edge % senders).div_ceil(senders) as u64;
            let share = Share { index: (edge / senders) as u64, links };
            Spoke { peer: Peer { rank, thread, sends, receives: !sends }, share }
        };
        let (own, stride) = match (at_centre, self.mode) {
            (true, HubMode::Threads) => (0..self.centres, self.centres),
            (true, HubMode::Processes) => (world.rank..world.rank + 1, self.centres),
            (false, _) => (
                (world.rank - first) * self.threads..(world.rank - first + 1) * self.threads,
                leaves,
            ),
        };
        Ok(own.map(|own| (own..edges).step_by(stride).map(spoke).collect()).collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(300))]

        #[test]
        fn both_ends_agree_and_each_sender_sends_the_count(
            centres in 1..6usize, others in 1..6usize, threads in 1..4usize,
            as_threads: bool, inward: bool, count in 0..100u64,
        ) {
            let mode = if as_threads { HubMode::Threads } else { HubMode::Processes };
            let direction = if inward { Direction::In } else { Direction::Out };
            let fan = Fan { centres, mode, threads };
            let hosts = vec![0; fan.centre_ranks() + others];
            let all: Vec<_> = (0..hosts.len())
                .map(|rank| fan.spokes(&World { rank, hosts: hosts.clone() }, direction).unwrap())
                .collect();
            for (rank, threads) in all.iter().enumerate() {
                for (thread, spokes) in threads.iter().enumerate() {
                    for &Spoke { peer, share } in spokes {
                        let own = Peer { rank, thread, sends: peer.receives, receives: peer.sends };
                        let mirror = Spoke { peer: own, share };
                        prop_assert!(all[peer.rank][peer.thread].contains(&mirror));
                    }
                    if spokes[0].peer.sends {
                        prop_assert_eq!(spokes.iter().map(|it| it.share.of(count)).sum::<u64>(), count);
                    }
                }
            }
        }
    }
}
