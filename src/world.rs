//! The words that schedules and patterns share.

use crate::{Result, refused, units};

/// The ranks that run a pattern, as one of them sees them. They are numbered from 0.
#[derive(Clone, Debug)]
pub struct World {
    pub rank: usize,
    /// For each rank, the lowest rank on its host.
    pub hosts: Vec<u32>,
}

impl World {
    pub fn size(&self) -> usize {
        self.hosts.len()
    }

    /// Whether `rank` is the lowest on its host.
    pub fn is_first_on_host(&self, rank: usize) -> bool {
        self.hosts[rank] as usize == rank
    }

    /// Refuses a job of fewer than `count` ranks.
    pub fn needs(&self, count: usize) -> Result<()> {
        if self.size() < count {
            let ranks = units::counted(self.size(), "rank");
            return Err(refused!(
                "this needs at least {count} ranks, and the job has {ranks}; start it with \
                 `mpirun -np {count} rankbench ...`"
            ));
        }
        Ok(())
    }
}

/// The other rank of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Partner {
    pub rank: usize,
    /// Whether this rank, not the partner, sends first.
    pub leads: bool,
}

impl Partner {
    /// `rank`'s partner among `pairs`, in each of which the first leads.
    pub fn among(pairs: impl IntoIterator<Item = [usize; 2]>, rank: usize) -> Option<Self> {
        let [leader, follower] = pairs.into_iter().find(|pair| pair.contains(&rank))?;
        Some(Self { rank: leader + follower - rank, leads: leader == rank })
    }
}

/// A link's part of its sender's messages, which are dealt evenly over the sender's links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub index: u64,
    pub links: u64,
}

impl Share {
    /// The share of a sender's only link.
    pub const ALL: Self = Self { index: 0, links: 1 };

    #[inline]
    pub fn of(self, count: u64) -> u64 {
        if self.links == 1 {
            return count;
        }
        count / self.links + u64::from(self.index < count % self.links)
    }
}
