//! With a topology: loads each leaf's uplink in each direction, and compares like leaves.

use itertools::Itertools;

use super::fabric::{Reading, total};
use super::findings::{Part, Side, Symptom};
use super::inquiry::Inquiry;
use super::norm::{FAULTY, mean, median};

/// An uplink is thin if it carries under the first share of what its like do, and never the second.
/// Routing wastes a different part of it in each try, but no try can exceed it.
const THIN: f64 = 0.74;
const FULL: f64 = 0.9;
/// The tries that convict it, if its best is under each share.
const TRIES: [(f64, usize); 3] = [(0.4, 4), (0.7, 10), (FULL, 16)];
const MOST_TRIES: usize = 24;
/// Unless all leaves agree, so many samples say what is usual.
const SAMPLES: usize = 16;
/// In a try under this share of a leaf's median, a flow has waited for a lost packet.
const STALLED: f64 = 0.4;

/// What a leaf carried while all its ports ran flows to other leaves.
struct Sample {
    total: f64,
    flows: usize,
    /// The leaf at the other end of each flow.
    partners: Vec<usize>,
}

struct Leaf {
    /// For each side.
    ports: [Vec<usize>; 2],
    samples: [Vec<Sample>; 2],
}

/// How one direction of an uplink compares.
#[derive(Clone, Copy, Default)]
struct Standing {
    tries: usize,
    flows: usize,
    rate: f64,
    best: f64,
    usual: f64,
}

/// What one direction of a leaf's uplink carries.
pub(super) struct Uplink {
    /// One of the leaf's ports.
    pub port: usize,
    pub side: Side,
    pub flows: usize,
    pub rate: f64,
    pub is_thin: bool,
}

impl Standing {
    fn ratio(self) -> f64 {
        if self.tries > 0 && self.usual > 0.0 { self.rate / self.usual } else { 1.0 }
    }

    /// Whether it is thin, once that is sure.
    fn verdict(self) -> Option<bool> {
        match TRIES.iter().find(|it| self.best < it.0 * self.usual) {
            Some(&(_, enough)) => (self.tries >= enough).then(|| self.ratio() < THIN),
            None => (self.tries > 0).then_some(false),
        }
    }
}

/// Each leaf's standing on each side, where a port can do `host`. Samples of which many flows ended
/// at a `low` leaf do not count.
fn compare(leaves: &[Leaf], low: &[[bool; 2]], host: f64) -> Vec<[Standing; 2]> {
    let mut all = vec![[Standing::default(); 2]; leaves.len()];
    for side in Side::BOTH {
        let is_fair = |it: &&Sample| {
            8 * it.partners.iter().filter(|&&leaf| low[leaf][side.opposite() as usize]).count()
                < it.flows
        };
        for (leaf, standing) in leaves.iter().zip(&mut all) {
            let fair = leaf.samples[side as usize].iter().filter(is_fair).collect_vec();
            let Some(flows) = fair.iter().map(|it| it.flows).min() else { continue };
            let mut totals = fair.iter().map(|it| it.total).collect_vec();
            let least = STALLED * median(&totals);
            totals.retain(|&it| it >= least);
            let best = totals.iter().copied().fold(0.0, f64::max);
            standing[side as usize] =
                Standing { tries: totals.len(), flows, rate: mean(&totals), best, usual: 0.0 };
        }
        let measured = all
            .iter()
            .map(|it| it[side as usize])
            .enumerate()
            .filter(|(_, it)| it.tries > 0)
            .collect_vec();
        for &(leaf, own) in &measured {
            // A smaller leaf may have a smaller uplink, and a larger one need not have a larger.
            let scaled = |it: &Standing| {
                (it.rate * own.flows as f64 / it.flows as f64).max(host).min(it.rate)
            };
            let others = measured.iter().filter(|it| it.0 != leaf).map(|(_, it)| it);
            let alike = others.clone().filter(|it| it.flows == own.flows).map(scaled).collect_vec();
            let rates = if alike.len() >= 3 { alike } else { others.map(scaled).collect() };
            let rates = rates.into_iter().sorted_by(f64::total_cmp).collect_vec();
            // Of these, the middle third: one sample of a leaf is a count of cables.
            let middle = &rates[rates.len() / 3..rates.len() - rates.len() / 3];
            all[leaf][side as usize].usual = if middle.is_empty() { 0.0 } else { mean(middle) };
        }
    }
    all
}

/// Whether the uplinks read differently from each other, or from try to try.
fn vary(standings: &[[Standing; 2]], side: Side) -> bool {
    let all = standings.iter().map(|it| it[side as usize]).filter(|it| it.tries > 0);
    all.clone().any(|it| it.best > it.rate / FULL) || all.clone().any(|it| it.ratio() < FULL)
}

impl Inquiry<'_> {
    pub async fn compare_uplinks(&mut self) -> Vec<Uplink> {
        self.purpose = "loading the uplinks";
        let members = (0..self.size()).into_group_map_by(|&port| self.leaves[port]).into_values();
        let members = members.sorted().collect_vec();
        let leaf = |ports: &Vec<usize>| Leaf {
            ports: Side::BOTH
                .map(|side| ports.iter().copied().filter(|&it| self.is_fit(it, side)).collect()),
            samples: Default::default(),
        };
        let mut leaves = members.iter().map(leaf).collect_vec();
        let (mut low, mut standings) = (vec![[false; 2]; leaves.len()], vec![]);
        for turn in 0.. {
            for _ in 0..2 {
                standings = compare(&leaves, &low, self.norm.rate);
                let is_low = |it: Standing| {
                    leaves.len() > 2
                        && it.tries > 0
                        && it.best < FULL * it.usual
                        && it.ratio() < THIN
                };
                low = standings.iter().map(|it| it.map(is_low)).collect();
            }
            let least = Side::BOTH.map(|side| {
                if vary(&standings, side) { SAMPLES.div_ceil(leaves.len()).max(3) } else { 1 }
            });
            let is_open = |&(leaf, side): &(usize, Side)| {
                let (Leaf { ports, samples }, at) = (&leaves[leaf], side as usize);
                let is_undecided = standings[leaf][at].verdict().is_none()
                    || standings[leaf][at].tries < least[at];
                leaves.len() > 1
                    && !ports[at].is_empty()
                    && samples[at].len() < MOST_TRIES
                    && is_undecided
            };
            let open =
                (0..leaves.len()).cartesian_product(Side::BOTH).filter(is_open).collect_vec();
            let Some(side) = [turn, turn + 1]
                .map(|it| Side::BOTH[it % 2])
                .into_iter()
                .find(|side| open.iter().any(|it| it.1 == *side))
            else {
                break;
            };
            let order = self.shuffled(0..leaves.len()).into_iter().sorted_by_key(|&leaf| {
                (!open.contains(&(leaf, side)), leaves[leaf].samples[side as usize].len())
            });
            self.load_leaves(&mut leaves, &order.collect_vec(), side, &low).await;
        }

        let mut uplinks = vec![];
        for (leaf, side) in (0..leaves.len()).cartesian_product(Side::BOTH) {
            let standing @ Standing { flows, mut rate, usual, .. } = standings[leaf][side as usize];
            // Between two leaves there is one path, and each direction is judged where it starts.
            let mut is_thin = standing.verdict() == Some(true)
                && (leaves.len() > 2 || side == Side::Out)
                && members[leaf].len() > 1;
            if is_thin {
                // Flows may hold each other up elsewhere, but it carries at least what one does.
                let partners = self.witnesses(side.opposite());
                let alone =
                    self.across(&leaves[leaf].ports[side as usize], side, partners).await.rate;
                rate = rate.max(alone);
                is_thin =
                    rate < THIN * usual * self.drift(&mut leaves, &standings, side, &low).await;
                if is_thin {
                    self.blame(
                        Part::Group(members[leaf].clone()),
                        side,
                        Symptom::Thin { rate, usual, alone },
                    );
                }
            }
            uplinks.extend((flows > 0).then_some(Uplink {
                port: members[leaf][0],
                side,
                flows,
                rate,
                is_thin,
            }));
        }
        uplinks
    }

    /// Whether an end can help to load an uplink. Noise alone must not make like leaves unlike.
    fn is_fit(&self, port: usize, side: Side) -> bool {
        self.is_cleared(port, side)
            || (!self.norm.is_steady() && self.best(port, side) > FAULTY * self.norm.rate)
    }

    /// The share of their earlier figures that sound leaves may read by now. A suspect's tries came
    /// last, and the hosts may have slowed down.
    async fn drift(
        &mut self,
        leaves: &mut [Leaf],
        standings: &[[Standing; 2]],
        side: Side,
        low: &[[bool; 2]],
    ) -> f64 {
        const TRIES: usize = 3;
        let (at, mut shares) = (side as usize, vec![]);
        let sound = (0..leaves.len()).filter(|&it| standings[it][at].verdict() == Some(false));
        for leaf in
            sound.sorted_by_key(|&it| std::cmp::Reverse(standings[it][at].flows)).take(TRIES)
        {
            let order = [leaf].into_iter().chain(self.shuffled(0..leaves.len())).unique();
            self.load_leaves(leaves, &order.collect_vec(), side, low).await;
            shares.extend(
                leaves[leaf].samples[at].last().map(|it| it.total / standings[leaf][at].rate),
            );
        }
        let margin = if self.norm.is_steady() { 1.0 } else { self.norm.gap() };
        margin * if median(&shares) < THIN { median(&shares) } else { 1.0 }
    }

    /// Loads the first leaves in `order` that hold a quarter of the ports, so that their flows are
    /// spread thinly over the others, and every round is alike.
    async fn load_leaves(
        &mut self,
        leaves: &mut [Leaf],
        order: &[usize],
        side: Side,
        low: &[[bool; 2]],
    ) {
        let (at, opposite, mut ports) = (side as usize, side.opposite() as usize, 0);
        let fits = |&&leaf: &&usize| {
            ports += leaves[leaf].ports[at].len();
            ports <= self.size() / 4
        };
        let (loaded, others) =
            order.split_at(order.iter().take_while(fits).count().clamp(1, order.len() - 1));
        let own = loaded.iter().flat_map(|&leaf| leaves[leaf].ports[at].clone()).collect_vec();
        // Leaf after leaf gives one partner, and one that is low none.
        let mut partners = vec![];
        for &leaf in others.iter().filter(|&&leaf| !low[leaf][opposite]) {
            partners.extend(
                self.shuffled(leaves[leaf].ports[opposite].clone())
                    .into_iter()
                    .zip(0..)
                    .map(|(port, turn)| (turn, port, leaf)),
            );
        }
        partners.sort_by_key(|it| it.0);
        partners.truncate(own.len());
        let order = self.shuffled(partners.iter().map(|it| it.1));
        let flows = self.pair(side, &own, &order);
        let rates = self.load(&flows).await;
        let leaf_of: std::collections::HashMap<_, _> =
            partners.iter().map(|it| (it.1, it.2)).collect();
        for &leaf in loaded {
            let Leaf { ports, samples } = &mut leaves[leaf];
            let own = flows.iter().zip(&rates).filter(|(flow, _)| ports[at].contains(&flow[at]));
            let (partners, rates): (Vec<_>, Vec<&Reading>) =
                own.map(|(flow, rate)| (leaf_of[&flow[opposite]], rate)).unzip();
            samples[at].push(Sample {
                total: total(rates.iter().copied()),
                flows: rates.len(),
                partners,
            });
        }
    }
}
