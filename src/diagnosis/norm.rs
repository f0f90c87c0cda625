//! What a healthy flow reads, how much that varies, and the thresholds that follow.

use itertools::Itertools;

use super::fabric::Flow;

/// Fewer say nothing of the noise.
pub(super) const FEWEST_CONTROLS: usize = 5;
/// Where the wire is the limit, healthy flows differ by less than the first. Where the hosts are,
/// a few flows easily hide by how much, so it is taken to be at least the second. One pair of
/// faster hosts must not make it more than the third.
const SPREAD: [f64; 3] = [0.045, 0.1, 0.2];
/// A flow under this share of a healthy one has met a fault, and says nothing of the noise.
pub(super) const FAULTY: f64 = 0.6;
/// From try to try, a flow that the wire limits varies less than this.
const UNSTEADY: f64 = 0.008;

#[derive(Clone, Debug, Default)]
pub(super) struct Norm {
    pub rate: f64,
    /// A smaller loss is never a fault.
    tolerance: f64,
    /// The standard deviation of a reading's logarithm: from try to try, or from flow to flow.
    pub noise: f64,
    /// The logarithms of healthy flows that ran alone.
    controls: Vec<f64>,
}

/// A failed flow reads zero.
pub(super) fn log(rate: f64) -> f64 {
    rate.max(1e-9).ln()
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len().max(1) as f64
}

pub(super) fn median(values: &[f64]) -> f64 {
    crate::stats::median(values).unwrap_or(0.0)
}

/// The standard deviation of errors that are normal but for a few stalls.
pub(super) fn deviation(errors: impl IntoIterator<Item = f64>) -> f64 {
    let squares = errors.into_iter().map(|it| it * it).sorted_by(f64::total_cmp).collect_vec();
    match squares.len() {
        ..5 => mean(&squares).sqrt(),
        // The largest sixth of normal errors hold half of their squares.
        count => mean(&squares[..count - (count / 6).max(1)]).sqrt() / 0.75,
    }
}

/// How much flows differ, beyond what one slow host explains. The slowest is last.
fn spread(flows: &[(Flow, f64)]) -> f64 {
    // The best of many is far from their middle.
    let flows = &flows[flows.len() / 8..];
    let flows = &flows[..flows.partition_point(|it| it.1 >= FAULTY * flows[0].1)];
    let without = |port: usize| {
        let logs =
            flows.iter().filter(|it| !it.0.contains(&port)).map(|it| log(it.1)).collect_vec();
        // Another fault may be among the slower half.
        let middle = logs.get((logs.len().saturating_sub(1) / 2).max(1));
        middle.map_or(0.0, |middle| 0.75 * (logs[0] - middle))
    };
    flows.last().map_or(0.0, |slowest| without(slowest.0[0]).min(without(slowest.0[1])))
}

impl Norm {
    /// From two readings each of several flows. On a small cluster, most of those touch a slow host.
    pub fn new(repeats: &[(Flow, [f64; 2])], tolerance: f64) -> Self {
        let noise = deviation(repeats.iter().map(|(_, [a, b])| log(*a) - log(*b))) / 2f64.sqrt();
        let flows = repeats.iter().map(|(flow, rates)| (*flow, mean(rates)));
        let flows = flows.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
        let mut norm = Self { tolerance, noise, ..Self::default() };
        norm.widen(spread(&flows));
        // So few ports cannot show how flows differ. If they are not steady, the hosts are the limit.
        if flows.iter().flat_map(|it| it.0).unique().count() <= 4 && noise > UNSTEADY {
            norm.widen(mean(&SPREAD[1..]));
        }
        let least = flows[flows.len() / 4].1 * (-(2.5 * norm.noise).max(0.05)).exp();
        norm.rate = median(&flows.iter().map(|it| it.1).filter(|&it| it >= least).collect_vec());
        norm
    }

    /// For a class of links that has no repeats, and is held to a wide `tolerance`.
    pub fn without_repeats(rate: f64, tolerance: f64) -> Self {
        Self { rate, tolerance, ..Self::default() }
    }

    fn widen(&mut self, spread: f64) {
        if spread > SPREAD[0] {
            self.noise = self.noise.max(spread.clamp(SPREAD[1], SPREAD[2]));
        }
    }

    /// Takes note of flows that nothing disturbed, and that are mostly healthy.
    pub fn observe(&mut self, rates: impl IntoIterator<Item = f64>) {
        self.controls.extend(rates.into_iter().filter(|&it| it >= FAULTY * self.rate).map(log));
        if self.controls.len() >= FEWEST_CONTROLS {
            let usual = median(&self.controls);
            self.widen(deviation(self.controls.iter().map(|it| it - usual)));
        }
    }

    /// The share of the rate at which one reading clears a flow's ends.
    pub fn bar(&self) -> f64 {
        (1.0 - self.tolerance / 2.0).min((-self.noise).exp())
    }

    /// The share of a healthy rate under which a part that stays there is slow.
    pub fn cut(&self) -> f64 {
        (1.0 - self.tolerance).min((-2.0 * self.noise).exp())
    }

    /// The share under which all its tries must be. Between flows, differences last.
    pub fn gap(&self) -> f64 {
        if self.is_steady() { 0.97 } else { (-2.5 * self.noise).exp() }
    }

    /// Otherwise a machine may flip between speeds, and a few tries prove little.
    pub fn is_steady(&self) -> bool {
        self.noise < SPREAD[0]
    }

    /// The loss with which a part would neither pass by luck, nor be let off.
    pub fn smallest_loss(&self) -> f64 {
        let by_luck = self.bar().min(self.gap()) * (-2.5 * self.noise).exp();
        1.0 - by_luck.min(self.cut() * (-self.noise).exp())
    }
}
