//! What is usual in a run that may last a week, and from where on a figure stands out.

use std::collections::HashMap;

use itertools::Itertools;

use super::norm::mean;

/// What is usual is taken from so many looks at a time.
const BLOCK: usize = 32;
/// A figure stands out under a share of the usual: the second of these, or down to the first if the
/// figures spread so much.
const BARS: [f64; 2] = [1.0 / 3.0, 0.75];
const DEVIATIONS: f64 = 4.0;
/// What the fabric's design does to a flow shows in every stretch of so many looks; a spell does not.
const STRETCH: usize = 8;

#[derive(Default)]
pub(super) struct Usual {
    /// Of each class, the upper quartile of its best block. On a small cluster, half of all figures
    /// may be a slow host's.
    rates: HashMap<usize, f64>,
    bar: f64,
    /// The share of figures that stand out between spells.
    pub chance: f64,
}

/// One interval or round.
pub(super) trait Look {
    /// Each rate, after the class of those that it should be like.
    fn rates(&self) -> impl Iterator<Item = (usize, f64)>;

    /// A share of the usual that the fabric's design does not push a figure under.
    fn floor(&self, _: &Usual) -> f64 {
        1.0
    }
}

pub(super) trait Judge<L>: Default {
    fn see(&mut self, look: &L, usual: &Usual);
}

/// Shows a judge each look. Until a block is full, what is usual is not sure, so a new judge sees
/// them all again.
pub(super) struct Watch<L, J> {
    block: Vec<L>,
    blocks: usize,
    pub usual: Usual,
    pub judge: J,
}

impl Usual {
    pub fn rate(&self, class: usize) -> f64 {
        self.rates.get(&class).copied().unwrap_or(0.0)
    }

    /// A rate as a share of the usual.
    pub fn share(&self, class: usize, rate: f64) -> f64 {
        if rate > 0.0 { (rate / self.rate(class)).min(1.0) } else { 0.0 }
    }

    pub fn is_slow(&self, class: usize, rate: f64) -> bool {
        self.share(class, rate) < self.bar
    }

    fn of<L: Look>(block: &[L]) -> Self {
        let all = || block.iter().flat_map(Look::rates);
        let classes = all().into_group_map().into_iter();
        let rates = classes.map(|(class, rates)| (class, quartile(rates, 3))).collect();
        let mut usual = Self { rates, ..Self::default() };
        // The quartiles of a normal distribution are 1.35 deviations apart.
        let lower = quartile(all().map(|(class, rate)| usual.share(class, rate)).collect(), 1);
        let floor = |looks: &[L]| looks.iter().map(|it| it.floor(&usual)).fold(1.0, f64::min);
        let floor = quartile(block.chunks(STRETCH).map(floor).collect(), 2);
        usual.bar = lower.powf(DEVIATIONS / 1.35).clamp(BARS[0], BARS[1]).min(floor);
        let chance = |looks: &[L]| {
            let rates = looks.iter().flat_map(Look::rates);
            mean(&rates.map(|(class, rate)| usual.is_slow(class, rate).into()).collect_vec())
        };
        Self { chance: quartile(block.chunks(STRETCH).map(chance).collect(), 1), ..usual }
    }

    /// A fault that lasts must not become what is usual, so rates only rise.
    fn learn(&mut self, block: Self, weight: f64) {
        for (class, rate) in block.rates {
            self.rates.insert(class, rate.max(self.rate(class)));
        }
        self.bar += weight * (block.bar - self.bar);
        self.chance += weight * (block.chance - self.chance);
    }
}

fn quartile(mut values: Vec<f64>, which: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() * which / 4).copied().unwrap_or(1.0)
}

impl<L, J: Default> Default for Watch<L, J> {
    fn default() -> Self {
        Self { block: vec![], blocks: 0, usual: Usual::default(), judge: J::default() }
    }
}

impl<L: Look, J: Judge<L>> Watch<L, J> {
    pub fn add(&mut self, look: L) {
        const REMEMBERED_BLOCKS: usize = 16;
        self.block.push(look);
        if self.blocks == 0 {
            (self.usual, self.judge) = (Usual::of(&self.block), J::default());
        }
        let unseen = if self.blocks == 0 { 0 } else { self.block.len() - 1 };
        self.block[unseen..].iter().for_each(|look| self.judge.see(look, &self.usual));
        if self.block.len() == BLOCK {
            self.blocks += 1;
            let weight = 1.0 / self.blocks.min(REMEMBERED_BLOCKS) as f64;
            self.usual.learn(Usual::of(&std::mem::take(&mut self.block)), weight);
        }
    }
}
