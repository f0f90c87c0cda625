//! How many flows to run at once, and what it then means that one of them is slow.

/// The share of sound flows that read full speed when nothing disturbs them.
const CLEAN: f64 = 0.93;

/// A flow meets none of `n` others on a cable with the chance `exp(-crowding × n)`.
pub(super) struct Concurrency {
    crowding: f64,
    /// The most flows of a round so far.
    most: usize,
}

impl Concurrency {
    pub fn new(flows: usize) -> Self {
        Self { crowding: 0.8 / flows.max(1) as f64, most: flows }
    }

    /// The count at which the most flows are left alone. It rises by steps, since a fabric that
    /// balances its load is quick up to some count, and then not at all.
    pub fn flows(&self) -> usize {
        ((0.8 / self.crowding.max(1e-9)).round() as usize)
            .min(self.most + self.most.div_ceil(2))
            .max(1)
    }

    /// Takes note of a round of so many `flows`, of which so many were `quick`. Gives the evidence
    /// against one that was not: minus the logarithm of the chance that a sound one is not.
    pub fn follow(&mut self, flows: usize, quick: usize) -> f64 {
        if flows == 1 {
            // Otherwise a few faults would keep all others waiting.
            self.crowding *= if quick == 1 { 0.6 } else { 1.0 };
            return -(1.0 - CLEAN).ln();
        }
        let (share, others) = ((quick as f64 + 0.3) / (flows as f64 + 0.3), flows as f64 - 1.0);
        let seen = -(share / CLEAN).min(1.0).ln() / others;
        self.crowding = if seen > self.crowding { seen } else { (seen + self.crowding) / 2.0 };
        self.most = self.most.max(flows);
        -(1.0 - share.min(CLEAN)).ln()
    }
}
