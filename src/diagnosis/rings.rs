//! Flows in which every port sends and receives, with other partners each time.

use std::collections::HashSet;

use itertools::Itertools;
use rand::seq::SliceRandom;

use super::fabric::Flow;
use super::site::Site;

pub struct Rings {
    random: rand_mt::Mt64,
    last: HashSet<Flow>,
}

impl Rings {
    pub fn new(seed: u64) -> Self {
        Self { random: rand_mt::Mt64::new(seed), last: HashSet::new() }
    }

    /// A ring on each rail, of the ports that `take_part`. Two ports take turns to send.
    pub fn draw(&mut self, site: &Site, take_part: impl Fn(usize) -> bool) -> Vec<Flow> {
        /// On a small cluster, a draw often gives a port its last partner again.
        const DRAWS: usize = 12;
        let mut flows = vec![];
        for mut ports in site.rails() {
            ports.retain(|&port| take_part(port));
            let count = if ports.len() == 2 { 1 } else { ports.len() };
            let rings = (0..DRAWS).map(|_| {
                ports.shuffle(&mut self.random);
                let ring = ports.iter().circular_tuple_windows().map(|(&from, &to)| [from, to]);
                ring.take(count).filter(|&flow| site.can_talk(flow)).collect_vec()
            });
            let news = |ring: &Vec<Flow>| ring.iter().filter(|it| !self.last.contains(*it)).count();
            flows.extend(rings.max_by_key(news).into_iter().flatten());
        }
        self.last = flows.iter().copied().collect();
        flows
    }
}
