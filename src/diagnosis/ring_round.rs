//! One round of a burn-in, and the parts that each of its flows goes through.

use itertools::Itertools;

use super::fabric::{Flow, Reading};
use super::findings::Side;
use super::usual::{Look, Usual};

#[derive(Clone, Copy)]
pub(super) struct Seen {
    pub ports: Flow,
    /// Its two leaves, if it crosses uplinks.
    pub leaves: Option<[usize; 2]>,
    pub class: usize,
    pub reading: Reading,
}

pub(super) struct Round {
    pub flows: Vec<Seen>,
    pub seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Owner {
    Leaf(usize),
    Port(usize),
}

impl Seen {
    pub fn owners(&self, side: Side) -> impl Iterator<Item = (Owner, Side)> + use<> {
        let leaf = self.leaves.map(|leaves| Owner::Leaf(leaves[side as usize]));
        [Some(Owner::Port(self.ports[side as usize])), leaf]
            .into_iter()
            .flatten()
            .map(move |it| (it, side))
    }

    pub fn is_slow(&self, usual: &Usual) -> bool {
        usual.is_slow(self.class, self.reading.rate)
    }
}

impl Look for Round {
    fn rates(&self) -> impl Iterator<Item = (usize, f64)> {
        self.flows.iter().map(|it| (it.class, it.reading.rate))
    }

    /// A collision takes two flows, so it is still there without one port and a few other flows.
    fn floor(&self, usual: &Usual) -> f64 {
        let shares = self.flows.iter().map(|it| (usual.share(it.class, it.reading.rate), it.ports));
        let shares = shares.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
        let without = |port| {
            let mut others = shares.iter().filter(|it| !it.1.contains(&port));
            others.nth(shares.len() / 32).map_or(1.0, |it| it.0)
        };
        let lowest = shares.first().map_or(1.0, |it| without(it.1[0]).max(without(it.1[1])));
        // Flows that share a cable get a half, a third and so on. Few do not show how many may.
        let joining = (16.0 / shares.len() as f64).min(1.0);
        if lowest > 0.7 { 0.8 * lowest } else { (0.9 / (lowest.recip() + joining)).max(0.05) }
    }
}
