//! Clears ports in parallel: one flow at full speed clears both its ends. Those that are left try
//! again with new partners, and with fewer flows beside them.

use std::collections::HashMap;

use itertools::Itertools;

use super::concurrency::Concurrency;
use super::fabric::Flow;
use super::findings::Side;
use super::inquiry::Inquiry;

/// With so much doubt, an end's partner is one that has been cleared, and at first on any leaf.
const SOME_DOUBT: std::ops::Range<f64> = 3.5..6.0;

impl Inquiry<'_> {
    pub async fn clear(&mut self) {
        self.purpose = "clearing hosts";
        let shares_leaves = self.leaves.iter().unique().count() <= self.size() / 2;
        let mut concurrency = Concurrency::new(self.size() / if shares_leaves { 2 } else { 4 });
        loop {
            let flows = self.next_flows(concurrency.flows());
            if flows.is_empty() {
                break;
            }
            let quick =
                self.run(&flows).await.into_iter().map(|it| self.is_quick(it)).collect_vec();
            let ends = |flow: &Flow| (*flow).into_iter().zip(Side::BOTH);
            let doubt = concurrency.follow(flows.len(), quick.iter().filter(|&&it| it).count());
            for (port, side) in flows.iter().zip(quick).filter(|it| !it.1).flat_map(|it| ends(it.0))
            {
                self.end_mut(port, side).doubt += doubt;
            }
        }
        self.clear_within(&(0..self.size()).collect_vec()).await;
    }

    /// Behind a slow uplink, only each other can clear these ports.
    pub async fn clear_within(&mut self, ports: &[usize]) {
        const MOST_ROUNDS: usize = 6;
        let mut tried = vec![];
        for _ in 0..MOST_ROUNDS {
            let (order, mut flows) = (self.shuffled(ports.iter().copied()), Vec::<Flow>::new());
            for (_, mates) in
                order.into_iter().into_group_map_by(|&it| self.leaves[it]).into_iter().sorted()
            {
                let [senders, receivers] = Side::BOTH.map(|side| {
                    let is_open = |&it: &usize| !self.is_cleared(it, side);
                    mates.iter().copied().filter(is_open).collect_vec()
                });
                for flow in senders.into_iter().cartesian_product(receivers).map(Flow::from) {
                    let is_free = !flows.as_flattened().iter().any(|it| flow.contains(it));
                    flows.extend(
                        (is_free && self.can_talk(flow) && !tried.contains(&flow)).then_some(flow),
                    );
                }
            }
            self.run(&flows).await;
            tried.extend(flows);
        }
    }

    /// The ends that no flow has cleared.
    pub fn open(&self, side: Side) -> Vec<usize> {
        let is_open =
            |&port: &usize| !self.is_cleared(port, side) && self.end(port, side).alone.is_none();
        (0..self.size()).filter(is_open).collect()
    }

    /// Partners are on the same leaf where that is known.
    fn next_flows(&mut self, most: usize) -> Vec<Flow> {
        let doubts = self.ends.iter().map(|ends| ends.each_ref().map(|it| it.doubt)).collect_vec();
        let doubt = |port: usize, side: Side| doubts[port][side as usize];
        let sides = if self.is_two_way { &[Side::Out][..] } else { &Side::BOTH };
        let open = Side::BOTH.map(|side| self.shuffled(self.open(side)));
        let ends = sides.iter().flat_map(|&side| {
            open[side as usize].iter().zip(0..).map(move |(&port, at)| (at, port, side))
        });
        let ends = ends.filter(|&(_, port, side)| !self.is_doubted(port, side)).sorted();
        let mut pools = Side::BOTH.map(|side| {
            let fresh =
                open[side as usize].iter().filter(|&&it| doubt(it, side) < SOME_DOUBT.start);
            [fresh.copied().collect(), self.shuffled(self.cleared(side))]
                .map(|it| Pool::new(it, &self.leaves))
        });
        let (mut is_taken, mut flows) = (vec![false; self.size()], vec![]);
        for (_, port, side) in ends {
            if is_taken[port] || flows.len() == most {
                continue;
            }
            let pools = &mut pools[side.opposite() as usize]
                [usize::from(doubt(port, side) >= SOME_DOUBT.start)..];
            let fits = |partner: usize| !is_taken[partner] && self.can_talk([port, partner]);
            let leaf = (!SOME_DOUBT.contains(&doubt(port, side))).then_some(self.leaves[port]);
            let near =
                leaf.and_then(|leaf| pools.iter_mut().find_map(|pool| pool.take(Some(leaf), fits)));
            let waits = near.is_none()
                && leaf.is_some_and(|leaf| pools.iter().any(|it| it.has_other(leaf, port)));
            let far = || {
                pools
                    .iter_mut()
                    .filter(|_| !waits || flows.is_empty())
                    .find_map(|pool| pool.take(None, fits))
            };
            if let Some(partner) = near.or_else(far) {
                (is_taken[port], is_taken[partner]) = (true, true);
                flows.push(side.flow(port, partner));
            }
        }
        flows
    }
}

/// Ports to choose a partner from, all together and by leaf.
struct Pool {
    lists: HashMap<Option<usize>, Vec<usize>>,
    leaves: HashMap<usize, Vec<usize>>,
}

impl Pool {
    fn new(ports: Vec<usize>, leaves: &[usize]) -> Self {
        let by_leaf = ports.iter().copied().into_group_map_by(|&port| leaves[port]);
        let lists = by_leaf.iter().map(|(&leaf, ports)| (Some(leaf), ports.clone()));
        Self { lists: lists.chain([(None, ports)]).collect(), leaves: by_leaf }
    }

    fn take(&mut self, leaf: Option<usize>, fits: impl Fn(usize) -> bool) -> Option<usize> {
        let list = self.lists.get_mut(&leaf)?;
        Some(list.remove(list.iter().rposition(|&port| fits(port))?))
    }

    /// Whether the port could have a partner on its leaf in a later round.
    fn has_other(&self, leaf: usize, port: usize) -> bool {
        self.leaves.get(&leaf).is_some_and(|ports| ports.iter().any(|&other| other != port))
    }
}
