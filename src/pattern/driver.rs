//! Patterns that decide what to measure next from what they have seen.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::part::Cast;
use crate::Result;
use crate::record::{Diagnosis, Extremes, Figure, LinkOutcome, Links, Measure, Rank, Suspect};
use crate::transport::{Adapter, Control};
use crate::world::{Partner, World};

/// Takes a point's measurements in place of the sweep. Every rank of the group runs it, and all
/// must make the same calls of the engine in the same order.
pub trait Driver: 'static {
    /// With [`Links::WorstPairing`], all pairs start each sample together, and add up to the
    /// pairing's figure. Otherwise each pair has a pace and a figure of its own.
    fn links(&self) -> Links;

    /// Whether it goes on where some pairs cannot talk. Control messages then keep to links that are
    /// known to work, and on MPI its ranks have one thread and only messages.
    fn survives_dead_links(&self) -> bool {
        false
    }

    /// For one that runs for a set time, and [ends intervals](Engine::end_interval): how long, unless
    /// `--duration` says otherwise.
    fn duration(&self) -> Option<Duration> {
        None
    }

    /// A file that it reads, which no output may replace.
    fn input(&self) -> Option<&Path> {
        None
    }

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
    pub size: usize,
    /// None leaves it to the engine or the driver.
    pub window: Option<usize>,
    /// Whether the user has set how much is measured, with `--messages` or `--reps`.
    pub is_work_fixed: bool,
    /// How long without progress ends the job.
    pub timeout: Duration,
    /// Whether measured messages go the way that control messages do, and can hold them up.
    pub shares_control: bool,
    /// The point's share of the step's seconds.
    pub budget: f64,
    /// The seconds for which whatever a limit judges must be timed; zero without a limit.
    pub watch: f64,
    /// For a driver that has a [duration](Driver::duration).
    pub period: Option<Period>,
}

/// The seconds for which a point runs, and those of an interval.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub seconds: f64,
    pub interval: f64,
}

impl Period {
    /// When the interval ends that begins at `now`, and has room for a piece of work of so many seconds.
    /// None if the time is up.
    pub fn end_of_interval(self, now: f64, piece: f64) -> Option<f64> {
        let soonest = now + piece.min(self.interval) / 2.0;
        let end = ((soonest / self.interval).floor() + 1.0) * self.interval;
        (now == 0.0 || soonest < self.seconds).then_some(end.min(self.seconds))
    }
}

/// An interval that has ended.
#[derive(Clone, Default)]
pub struct Lapse {
    /// Since the last one ended, and the part of that in which figures were taken.
    pub seconds: f64,
    pub timed_seconds: f64,
    /// Time that was known to go to other work.
    pub excused_seconds: f64,
    /// The headline's messages a second, or one over its latency.
    pub rate: f64,
    pub ranks: Vec<RankFigure>,
}

/// A rank's figure in an interval. A rank may have several.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct RankFigure {
    pub rank: usize,
    /// The rank at the other end, if there is one that answers for it too.
    pub peer: Option<usize>,
    /// What is usual for it is what is usual for all with this number.
    pub class: usize,
    pub rate: f64,
    pub tail: Option<Extremes>,
    /// Whether it is known to be no spell, however low it is.
    pub is_sound: bool,
}

/// One measurement of the variant, with each rank's [`Point::assigned`](super::Point::assigned).
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    pub partner: Option<Partner>,
    /// The least time to sample for.
    pub seconds: f64,
    /// With this, links that fail or are silent for so long give every rank an
    /// [`Error::Link`](crate::Error::Link), and the driver may go on. Without, they end the job.
    pub timeout: Option<Duration>,
}

/// One run of kernels that are the driver's own, with a count of one. They keep their own figures.
pub struct Trial {
    /// Gives this rank's part.
    pub cast: Rc<Cast>,
    pub size: usize,
    pub window: usize,
    /// An index into [`Engine::adapters`].
    pub adapter: Option<usize>,
    /// Whether every message is checked, and whether they count as timed. Like the timeout, these
    /// are the same on all ranks.
    pub is_checked: bool,
    pub is_timed: bool,
    /// As in a [`Request`].
    pub timeout: Duration,
    /// How long it should take.
    pub seconds: f64,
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
    pub diagnosis: Option<Diagnosis>,
    pub suspects: Vec<Suspect>,
}

/// What a driver can ask for. Ranks are numbered within the group.
pub trait Engine<'a> {
    fn brief(&self) -> Brief<'a>;

    /// Verifies, calibrates, times and verifies again. A pairing in which a link misses a limit is
    /// measured twice, unless each pair has a figure of its own.
    fn measure(&mut self, request: Request) -> Result<Measured>;

    fn try_out(&mut self, trial: Trial) -> Result<()>;

    /// This rank's; none if the library chooses among them.
    fn adapters(&mut self) -> Result<Vec<Adapter>>;

    /// Says whether a link with so many messages a second meets the point's limits.
    fn limits(&self) -> Box<dyn Fn(f64) -> bool + 'a>;

    /// Says where a long run is, if that is due.
    fn progress(&mut self, place: &str);

    /// Puts what has been found so far into the record, if that is due.
    fn save(&mut self, summary: &Summary) -> Result<()>;

    fn save_now(&mut self, summary: &Summary) -> Result<()>;

    /// Adds rank 0's `lapse` to the point's series, says it, and saves.
    fn end_interval(&mut self, summary: &Summary, lapse: Lapse) -> Result<()>;
}
