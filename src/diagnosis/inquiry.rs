//! What is known of one rail's ports. They are numbered within it.

use itertools::Itertools;
use rand::seq::SliceRandom;
use rand_mt::Mt64;

use super::fabric::{Flow, Reading};
use super::findings::{Finding, Part, Side, Symptom};
use super::norm::{Norm, median};
use super::rounds::Desk;
use super::site::Site;

/// One direction of a port.
#[derive(Clone, Default)]
pub(super) struct End {
    pub readings: Vec<Reading>,
    /// The rates of its flows across a fabric that was loaded.
    pub loaded: Vec<f64>,
    /// Its rate while nothing else ran, if it had to be measured so.
    pub alone: Option<f64>,
    /// The evidence against it from the rounds in which it was slow.
    pub doubt: f64,
    pub is_blamed: bool,
    /// Whether a group that it belongs to has been blamed.
    pub is_behind_fault: bool,
}

pub(super) struct Inquiry<'a> {
    desk: &'a Desk,
    site: &'a Site,
    /// The site's number for each port.
    pub ports: Vec<usize>,
    /// Ports with the same number are on one leaf, as far as is known.
    pub leaves: Vec<usize>,
    pub ends: Vec<[End; 2]>,
    pub norm: Norm,
    /// A round trip measures both directions of both its ports.
    pub is_two_way: bool,
    /// Whether a rate meets the limits.
    limits: &'a dyn Fn(f64) -> bool,
    pub random: Mt64,
    pub purpose: &'static str,
}

impl<'a> Inquiry<'a> {
    pub fn new(
        desk: &'a Desk,
        site: &'a Site,
        ports: Vec<usize>,
        limits: &'a dyn Fn(f64) -> bool,
        seed: u64,
    ) -> Self {
        let mut firsts = std::collections::HashMap::new();
        let leaf = |(own, &port): (usize, &usize)| {
            site.ports[port].leaf.as_ref().map_or(own, |leaf| *firsts.entry(leaf).or_insert(own))
        };
        Self {
            desk,
            site,
            leaves: ports.iter().enumerate().map(leaf).collect(),
            ends: vec![Default::default(); ports.len()],
            ports,
            norm: Norm::default(),
            is_two_way: false,
            limits,
            random: Mt64::new(seed),
            purpose: "",
        }
    }

    pub fn size(&self) -> usize {
        self.ports.len()
    }

    pub fn end(&self, port: usize, side: Side) -> &End {
        &self.ends[port][side as usize]
    }

    pub fn end_mut(&mut self, port: usize, side: Side) -> &mut End {
        &mut self.ends[port][side as usize]
    }

    pub fn can_talk(&self, flow: Flow) -> bool {
        self.site.can_talk(flow.map(|port| self.ports[port]))
    }

    pub fn hosts(&self, flow: Flow) -> [&'a str; 2] {
        flow.map(|port| &self.site.ports[self.ports[port]].host[..])
    }

    /// Whether a flow ran at full speed, so that nothing can have disturbed it. A limit that even
    /// healthy flows miss tells none apart.
    pub fn is_quick(&self, rate: f64) -> bool {
        rate >= self.norm.bar() * self.norm.rate
            && ((self.limits)(rate) || !(self.limits)(self.norm.rate))
    }

    /// Of many tries that are a little slow, one may be quick by luck.
    pub fn is_surely_quick(&self, rate: f64) -> bool {
        self.is_quick(rate)
            && (rate >= self.norm.rate * self.norm.bar().sqrt() || !self.norm.is_steady())
    }

    pub fn is_cleared(&self, port: usize, side: Side) -> bool {
        let (best, readings) = (self.best(port, side), &self.end(port, side).readings);
        let near = || readings.iter().filter(|it| it.rate > 0.85 * best && !self.is_quick(it.rate));
        self.is_surely_quick(best) || (self.is_quick(best) && near().count() < 3)
    }

    pub fn best(&self, port: usize, side: Side) -> f64 {
        self.end(port, side).readings.iter().map(|it| it.rate).fold(0.0, f64::max)
    }

    /// Whether bad luck would hardly make any end of the rail slow as often as this one was.
    pub fn is_doubted(&self, port: usize, side: Side) -> bool {
        self.end(port, side).doubt >= 4.5 + (2.0 * self.size() as f64).ln()
    }

    pub fn cleared(&self, side: Side) -> Vec<usize> {
        (0..self.size()).filter(|&port| self.is_cleared(port, side)).collect()
    }

    /// The end's rate where nothing disturbed it.
    pub fn own_rate(&self, port: usize, side: Side) -> Option<f64> {
        let End { readings, alone, is_blamed, .. } = self.end(port, side);
        let quick =
            readings.iter().map(|it| it.rate).filter(|&rate| self.is_quick(rate)).collect_vec();
        if quick.is_empty() || (*is_blamed && alone.is_some()) {
            *alone
        } else {
            Some(median(&quick))
        }
    }

    pub fn shuffled(&mut self, ports: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut ports = ports.into_iter().collect_vec();
        ports.shuffle(&mut self.random);
        ports
    }

    /// Flows that have each of `own` on `side`, with the first of `partners` that is still free.
    pub fn pair(&self, side: Side, own: &[usize], partners: &[usize]) -> Vec<Flow> {
        let mut is_taken = vec![false; self.size()];
        own.iter().for_each(|&port| is_taken[port] = true);
        let mut free: std::collections::VecDeque<_> =
            partners.iter().filter(|&&it| !is_taken[it]).collect();
        let flow = |&port: &usize| {
            let at = free.iter().position(|&&partner| self.can_talk([port, partner]))?;
            Some(side.flow(port, *free.remove(at)?))
        };
        own.iter().filter_map(flow).collect()
    }

    pub async fn read(&mut self, flows: &[Flow], is_alone: bool) -> Vec<Reading> {
        let asked = flows.iter().map(|flow| flow.map(|port| self.ports[port])).collect();
        let readings = self.desk.run(asked, self.purpose, is_alone).await;
        for (&[from, to], &reading) in flows.iter().zip(&readings) {
            let ends = [(from, Side::Out), (to, Side::In), (from, Side::In), (to, Side::Out)];
            for (port, side) in ends.into_iter().take(if self.is_two_way { 4 } else { 2 }) {
                self.end_mut(port, side).readings.push(reading);
            }
        }
        readings
    }

    /// The rates of flows that run at once, while other rails may be at work too.
    pub async fn run(&mut self, flows: &[Flow]) -> Vec<f64> {
        self.read(flows, false).await.iter().map(|it| it.rate).collect()
    }

    /// The same, where they are meant to load the fabric.
    pub async fn load(&mut self, flows: &[Flow]) -> Vec<Reading> {
        let mut readings = self.read(flows, false).await;
        // Flows that took turns would seem to have shared more than there is.
        if readings.iter().any(|it| it.is_late) {
            readings = self.read(flows, false).await;
        }
        for (&[from, to], reading) in flows.iter().zip(&readings) {
            self.end_mut(from, Side::Out).loaded.push(reading.rate);
            self.end_mut(to, Side::In).loaded.push(reading.rate);
        }
        readings
    }

    pub async fn alone(&mut self, flow: Flow) -> f64 {
        self.read(&[flow], true).await[0].rate
    }

    pub fn blame(&mut self, part: Part, side: Side, symptom: Symptom) {
        let sides = if self.is_two_way { &Side::BOTH[..] } else { &[side] };
        for (&port, &side) in part.ports().iter().cartesian_product(sides) {
            let end = self.end_mut(port, side);
            end.is_blamed |= matches!(part, Part::Port(_));
            end.is_behind_fault |= matches!(part, Part::Group(_));
        }
        let side = (!self.is_two_way).then_some(side);
        let part = match part {
            Part::Port(port) => Part::Port(self.ports[port]),
            Part::Group(ports) => {
                Part::Group(ports.iter().map(|&it| self.ports[it]).sorted().collect())
            }
            Part::Pair(ports) => Part::Pair(ports.map(|port| self.ports[port])),
        };
        self.desk.findings.borrow_mut().push(Finding { part, side, symptom });
    }

    /// Ends on `side` that are known to be sound, in a new order.
    pub fn witnesses(&mut self, side: Side) -> Vec<usize> {
        let is_sound = |it: &End| !it.is_blamed && !it.is_behind_fault;
        let ports = self.cleared(side).into_iter().filter(|&port| is_sound(self.end(port, side)));
        self.shuffled(ports.collect_vec())
    }
}
