//! Flows across a fabric in which every port sends and receives at once, with random partners.
//! On a sound fabric, all ports then fare alike.

use std::collections::HashSet;

use itertools::Itertools;

use super::fabric::Flow;
use super::findings::Side;
use super::inquiry::Inquiry;
use super::norm::{deviation, log, mean, median};

const ROUNDS: std::ops::RangeInclusive<usize> = 3..=10;
/// The rounds end once they have had so many flows, and a port's mean is so precise.
const FLOWS: usize = 128;
const PRECISION: f64 = 0.06;

pub(super) struct Load(Vec<(Flow, f64)>);

impl Inquiry<'_> {
    pub async fn load_all(&mut self) -> Load {
        self.purpose = "loading the fabric";
        let mut all = Load(vec![]);
        for round in 1..=*ROUNDS.end() {
            let ring = self.shuffled(0..self.size()).into_iter().circular_tuple_windows();
            let flows = ring.map(|(a, b)| [a, b]).filter(|&it| self.can_talk(it)).collect_vec();
            all.0.extend(
                flows.iter().copied().zip(self.load(&flows).await.iter().map(|it| it.rate)),
            );
            let steps = self.ends.iter().flat_map(|ends| ends[0].loaded.array_windows());
            let noise = deviation(steps.map(|&[a, b]| log(a) - log(b))) / 2f64.sqrt();
            if ROUNDS.contains(&round)
                && all.0.len() >= FLOWS
                && noise / (round as f64).sqrt() < PRECISION
            {
                break;
            }
        }
        all
    }

    /// Each port with what its flows got, as a share of the median port's. The worst come first.
    pub fn ranking(&self, load: &Load, side: Side) -> Vec<(usize, f64)> {
        let flows = load.0.iter().filter(|(flow, _)| self.avoids_faults(*flow));
        let logs = flows.map(|&(flow, rate)| (flow[side as usize], log(rate))).into_group_map();
        // Its quickest flows may have stayed on its leaf.
        let level = |mut logs: Vec<f64>| {
            logs.sort_by(f64::total_cmp);
            mean(&logs[..logs.len() - logs.len() / 4])
        };
        let levels = logs.into_iter().map(|(port, logs)| (port, level(logs)));
        let levels = levels.sorted_by(|a, b| a.1.total_cmp(&b.1).then(a.0.cmp(&b.0))).collect_vec();
        let usual = median(&levels.iter().map(|it| it.1).collect_vec());
        levels.into_iter().map(|(port, level)| (port, (level - usual).exp())).collect()
    }

    /// The rates of the flows that have no end among `suspects`, the slowest first.
    pub fn rates_elsewhere(&self, load: &Load, suspects: &[usize]) -> Vec<f64> {
        let suspects: HashSet<_> = suspects.iter().collect();
        let is_elsewhere =
            |flow: &Flow| self.avoids_faults(*flow) && !flow.iter().any(|it| suspects.contains(it));
        load.0
            .iter()
            .filter(|it| is_elsewhere(&it.0))
            .map(|it| it.1)
            .sorted_by(f64::total_cmp)
            .collect()
    }

    /// What an uplink would carry if it had as much for each port of the `group` as the others have.
    pub fn usual_uplink(&self, load: &Load, group: &[usize]) -> f64 {
        let (rates, ports) = (self.rates_elsewhere(load, group), group.len());
        // So many flows leave a leaf of this size: of all, and of those elsewhere. The quickest stayed.
        let leaving =
            |among: usize| among.saturating_sub(ports).max(1) as f64 / (among.max(2) - 1) as f64;
        let across = leaving(self.size() - ports) * rates.len() as f64;
        let logs = rates[..across.ceil() as usize].iter().map(|&it| log(it)).collect_vec();
        // Flows to ports that are known to be slow have left more for the others, at both their ends.
        let is_sound = |port: &usize| {
            !group.contains(port) && self.ends[*port].iter().all(|it| !it.is_behind_fault)
        };
        let sound = (0..self.size()).filter(is_sound).count();
        let full = ((sound + ports) as f64 / self.size() as f64).powi(2);
        if logs.is_empty() {
            0.0
        } else {
            ports as f64 * leaving(self.size()) * full * mean(&logs).exp()
                / self.duplex_share(load, group)
        }
    }

    /// What a flow keeps when its ends have flows the other way too, which hold up its
    /// acknowledgements. Flows within the `group` show that, and cross no uplink; one that
    /// waits for an uplink anyway loses about half as much.
    fn duplex_share(&self, load: &Load, group: &[usize]) -> f64 {
        const LEAST: f64 = 0.83;
        let is_sound =
            |(port, side): (usize, Side)| group.contains(&port) && self.is_cleared(port, side);
        let within = load.0.iter().filter(|it| it.0.into_iter().zip(Side::BOTH).all(is_sound));
        let rates = within.map(|it| it.1 / self.norm.rate).collect_vec();
        if rates.is_empty() { 1.0 } else { median(&rates).sqrt().clamp(LEAST, 1.0) }
    }

    fn avoids_faults(&self, [from, to]: Flow) -> bool {
        !self.end(from, Side::Out).is_behind_fault && !self.end(to, Side::In).is_behind_fault
    }
}
