//! The first rounds: a few flows with the fabric to themselves, each twice.

use itertools::Itertools;

use super::inquiry::Inquiry;
use super::norm::{Norm, log};

const FLOWS: usize = 6;
/// So few flows seldom meet on a cable.
const PORTS_PER_FLOW: usize = 48;

impl Inquiry<'_> {
    /// Says false if no two ports can talk.
    pub async fn find_norm(&mut self, tolerance: f64) -> bool {
        self.purpose = "measuring the noise";
        let (mut order, size) = (self.shuffled(0..self.size()), self.size());
        // Neighbours on a leaf, where those are known: no uplink can hold them back.
        let mates = order.iter().copied().into_group_map_by(|&it| self.leaves[it]);
        let pairs = order.iter().filter_map(|&it| {
            mates[&self.leaves[it]].as_chunks().0.iter().find(|pair: &&[_; 2]| pair[0] == it)
        });
        let near = pairs.flatten().copied().filter(|_| !self.is_two_way).collect_vec();
        order = near.into_iter().chain(order).unique().collect();
        // Ports come again only when all have had a turn.
        let starts = (0..size).step_by(2).chain((1..size).step_by(2));
        let apart = (1..size.min(FLOWS)).cartesian_product(starts);
        let flows = apart.map(|(apart, start)| [order[start], order[(start + apart) % size]]);
        let at_once = (size / PORTS_PER_FLOW).max(1);
        let flows =
            flows.filter(|&flow| self.can_talk(flow)).take(FLOWS.max(2 * at_once)).collect_vec();
        let mut rates = vec![vec![]; flows.len()];
        for turn in 0..3 {
            // A host that was held up for a moment would make the fabric seem noisy.
            let is_wanted = |&at: &usize| {
                turn < 2 || (log(rates[at][0]) - log(rates[at][1])).abs() > tolerance * 0.7
            };
            for round in (0..flows.len()).filter(is_wanted).collect_vec().chunks(at_once) {
                let read = self.run(&round.iter().map(|&at| flows[at]).collect_vec()).await;
                round.iter().zip(read).for_each(|(&at, rate)| rates[at].push(rate));
            }
        }
        let best =
            |rates: Vec<f64>| rates.into_iter().sorted_by(|a, b| b.total_cmp(a)).next_array();
        let repeats = flows.into_iter().zip(rates.into_iter().filter_map(best)).collect_vec();
        if !repeats.is_empty() {
            self.norm = Norm::new(&repeats, tolerance);
        }
        self.norm.rate > 0.0
    }
}
