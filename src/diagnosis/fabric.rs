//! What a diagnosis asks of a network.

use super::findings::Finding;
use crate::Result;

/// From one of a site's ports to another.
pub type Flow = [usize; 2];

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Reading {
    /// Messages a second, or one over a latency. Zero if the flow failed.
    pub rate: f64,
    /// How long it ran. One that is held back ends its last window after the others.
    pub seconds: f64,
    /// Whether one of its ends started late, as when the signal to start was lost on its way.
    pub is_late: bool,
    /// The packets that the sender sent, and sent again. Zero where that is not counted.
    pub packets: u64,
    pub resent: u64,
}

/// What flows that started together carried between them.
pub(super) fn total<'a>(readings: impl Iterator<Item = &'a Reading> + Clone) -> f64 {
    let longest = readings.clone().map(|it| it.seconds).fold(f64::MIN_POSITIVE, f64::max);
    readings.map(|it| it.rate * it.seconds / longest).sum()
}

pub trait Fabric {
    /// Runs the flows at once and for the same time. No port sends in two of them, or
    /// receives in two, and two ports have only one between them.
    fn run(&mut self, flows: &[Flow]) -> Result<Vec<Reading>>;

    /// Hears before each round what it is for, and what has been found so far.
    fn hear(&mut self, _purpose: &str, _findings: &[Finding]) -> Result<()> {
        Ok(())
    }
}
