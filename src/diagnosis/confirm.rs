//! A suspect is measured alone, in turn with a healthy flow, so that neither other traffic nor a
//! machine that changes speed can convict it.

use itertools::Itertools;

use super::fabric::Flow;
use super::findings::{Part, Side, Symptom};
use super::inquiry::Inquiry;
use super::norm::{FAULTY, FEWEST_CONTROLS, median};

const MOST_TRIES: usize = 12;

/// What a suspect read alone.
pub(super) struct Hearing {
    pub rate: f64,
    /// What the healthy flows read, if it stayed slower than those.
    pub healthy: Option<f64>,
}

impl Inquiry<'_> {
    /// Takes `suspects` and `controls` in turn. One suspect at full speed clears them all.
    pub async fn hear(&mut self, suspects: &[Flow], controls: &[Flow]) -> Hearing {
        let (mut rates, mut healthy) = (vec![], vec![]);
        for tries in 1..=MOST_TRIES {
            let rate = self.alone(suspects[(tries - 1) % suspects.len()]).await;
            if self.is_surely_quick(rate) {
                return Hearing { rate, healthy: None };
            }
            rates.push(rate);
            healthy.push(match controls {
                [] => self.norm.rate,
                _ => self.control(controls[(tries - 1) % controls.len()]).await,
            });
            match self.is_slow(&mut rates, &mut healthy) {
                Some(true) => {
                    return Hearing { rate: median(&rates), healthy: Some(median(&healthy)) };
                }
                Some(false) => break,
                None => {}
            }
        }
        Hearing { rate: median(&rates), healthy: None }
    }

    /// Whether a suspect's `rates` lie clear below the `healthy` ones, once that is sure.
    fn is_slow(&self, rates: &mut [f64], healthy: &mut [f64]) -> Option<bool> {
        rates.sort_by(|a, b| b.total_cmp(a));
        healthy.sort_by(f64::total_cmp);
        let (tries, usual) = (rates.len(), median(healthy));
        // A stall may have hit a few healthy flows, and luck one of many others.
        let (high, low) = (rates[tries / 6], healthy[tries / 3]);
        let gap = usual * self.norm.gap();
        let enough = match self.norm.is_steady() {
            true if high < FAULTY * low => 2,
            true => 4,
            // No flip between two speeds is so deep.
            false if high < 0.3 * low => 3,
            false => 8,
        };
        if tries >= enough && high < gap.min(low) && median(rates) < self.norm.cut() * usual {
            return Some(true);
        }
        rates.get(MOST_TRIES / 6).is_some_and(|&it| it >= gap).then_some(false)
    }

    async fn control(&mut self, flow: Flow) -> f64 {
        let rate = self.alone(flow).await;
        self.norm.observe([rate]);
        rate
    }

    /// Healthy flows may differ more from each other than one does from try to try. That may
    /// clear some of the open ends.
    pub async fn measure_spread(&mut self) {
        self.purpose = "measuring the noise";
        let is_near = |&(port, side): &(usize, Side)| {
            !self.is_cleared(port, side) && self.best(port, side) > FAULTY * self.norm.rate
        };
        if (0..self.size()).cartesian_product(Side::BOTH).any(|it| is_near(&it)) {
            for flow in self.controls(&[], Side::Out).into_iter().take(FEWEST_CONTROLS) {
                self.control(flow).await;
            }
        }
    }

    /// A few flows between sound ends, none of which is one of the `suspects` on that side.
    pub fn controls(&mut self, suspects: &[usize], on: Side) -> Vec<Flow> {
        let is_small = self.size() < 6 && suspects.len() == 1 && !self.is_two_way;
        let [senders, receivers] = Side::BOTH.map(|side| {
            let ports = self
                .witnesses(side)
                .into_iter()
                .filter(|port| (side != on && is_small) || !suspects.contains(port));
            ports.take(MOST_TRIES).collect_vec()
        });
        let flow = |(turn, &from): (usize, &usize)| {
            let turned = receivers.iter().cycle().skip(turn).take(receivers.len());
            turned.map(|&to| [from, to]).find(|&flow| self.can_talk(flow))
        };
        senders.iter().enumerate().filter_map(flow).collect()
    }

    /// Partners for an end: those on its leaf if two are, since its uplink may be at fault too.
    pub fn partners(&mut self, port: usize, side: Side) -> Vec<usize> {
        let cleared = self.shuffled(self.cleared(side.opposite())).into_iter();
        let is_near = |&other: &usize| self.leaves[other] == self.leaves[port];
        let mut near =
            cleared.filter(is_near).filter(|&other| self.can_talk([port, other])).collect_vec();
        if near.len() < 2 {
            near.extend(
                self.witnesses(side.opposite()).into_iter().filter(|&it| self.can_talk([port, it])),
            );
        }
        near.into_iter().unique().take(MOST_TRIES).collect()
    }

    /// Hears each end that no flow has cleared.
    pub async fn confirm(&mut self) {
        self.purpose = "measuring suspects alone";
        for side in Side::BOTH.into_iter().take(if self.is_two_way { 1 } else { 2 }) {
            for port in self.open(side) {
                self.confirm_end(port, side).await;
            }
        }
    }

    async fn confirm_end(&mut self, port: usize, side: Side) {
        if self.is_cleared(port, side) || self.end(port, side).alone.is_some() {
            return;
        }
        let mut partners = self.partners(port, side);
        // Its uplink would slow it down with any other partner.
        let is_near = |&other: &usize| self.leaves[other] == self.leaves[port];
        let is_hidden = self.end(port, side).is_behind_fault && !partners.iter().any(is_near);
        let others = (0..self.size()).filter(|&other| self.can_talk([port, other])).collect_vec();
        // With only one to talk to, either end may be at fault.
        let is_pair = others.len() == 1;
        if partners.len() < 2 {
            partners = partners.into_iter().chain(others).unique().take(2).collect();
        }
        let flows = partners.iter().map(|&partner| side.flow(port, partner)).collect_vec();
        if flows.is_empty() || is_hidden {
            return;
        }
        let controls = self.controls(if is_pair { &[] } else { std::slice::from_ref(&port) }, side);
        let Hearing { rate, healthy } = self.hear(&flows, &controls).await;
        let mut ends = vec![(port, side)];
        ends.extend(self.is_two_way.then_some((port, side.opposite())));
        ends.extend(is_pair.then_some((partners[0], side.opposite())));
        ends.into_iter().for_each(|(port, side)| self.end_mut(port, side).alone = Some(rate));
        if let Some(healthy) = healthy.filter(|_| !self.is_cleared(port, side)) {
            let (part, side) =
                if is_pair { (Part::Pair(flows[0]), Side::Out) } else { (Part::Port(port), side) };
            self.blame(part, side, Symptom::Slow { rate, healthy });
        }
    }
}
