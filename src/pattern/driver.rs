//! Patterns that decide what to measure next from what they have seen.

use std::time::Duration;

use crate::Result;
use crate::record::{Figure, LinkOutcome, Links, Measure, Rank, Suspect};
use crate::transport::Control;
use crate::world::{Partner, World};

/// Takes a point's measurements in place of the sweep. Every rank of the group runs it, and all
/// must make the same calls of the engine in the same order.
pub trait Driver: 'static {
    /// With [`Links::All`], each pair has a pace and a figure of its own. Otherwise all pairs start
    /// each sample together, and add up to the pairing's figure.
    fn links(&self) -> Links;

    /// Refuses a job that it cannot serve, before anything is measured.
    fn check(&self, world: &World, _seed: u64) -> Result<()> {
        world.needs(2)
    }

    /// Only rank 0's summary is used.
    fn drive(&self, engine: &mut dyn Engine) -> Result<Summary>;
}

/// What a driver is given.
#[derive(Clone, Copy)]
pub struct Brief<'a> {
    /// For the driver's own agreements.
    pub control: &'a Control,
    pub world: &'a World,
    /// Where the group's ranks are; known at rank 0 only.
    pub ranks: &'a [Rank],
    pub seed: u64,
    pub measure: Measure,
    /// The point's share of the step's seconds.
    pub budget: f64,
    /// The seconds for which whatever a limit judges must be timed; zero without a limit.
    pub watch: f64,
}

/// One measurement of the variant, with each rank's [`Point::assigned`](super::Point::assigned).
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub partner: Option<Partner>,
    /// The least time to sample for.
    pub seconds: f64,
    /// A retest's messages are untimed ones in the record. Any other measurement is taken a second
    /// time if a link misses a limit.
    pub is_retest: bool,
    /// With this, links that fail or are silent for so long give every rank an
    /// [`Error::Link`](crate::Error::Link), and the driver may go on. Without, they end the job.
    pub timeout: Option<Duration>,
}

pub struct Measured {
    /// The group's seconds for a message: in its median sample, and over all.
    pub median: f64,
    pub sustained: f64,
    /// At rank 0, each direction in which messages were sent or round trips started.
    pub links: Vec<LinkOutcome>,
}

/// What a driver has found.
#[derive(Clone, Default)]
pub struct Summary {
    /// The headline is the median of these seconds for a message.
    pub times: Vec<f64>,
    pub links: Vec<LinkOutcome>,
    pub has_stalls: bool,
    pub figures: Vec<(Figure, f64)>,
    pub suspects: Vec<Suspect>,
}

/// What a driver can ask for. Ranks are numbered within the group.
pub trait Engine<'a> {
    fn brief(&self) -> Brief<'a>;

    /// Verifies, calibrates, times and verifies again.
    fn measure(&mut self, request: Request) -> Result<Measured>;

    /// Says where a long run is, if that is due.
    fn progress(&mut self, place: &str);

    /// Puts what has been found so far into the record, if that is due.
    fn save(&mut self, summary: &Summary) -> Result<()>;
}
