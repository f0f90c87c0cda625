//! What a comparison finds, as its JSON has it.

use serde::Serialize;

use super::caveats::Difference;
use super::launches::ENOUGH_LAUNCHES;
use crate::record::{Figure, Measure, Params};

/// What changed between two sets of launches.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The fraction by which a time may change and still be the same.
    pub tolerance: f64,
    /// The numbers of old and new launches.
    pub launches: [usize; 2],
    pub points: Vec<Point>,
    /// The further figures of those points. They make no regression.
    pub figures: Vec<FigureChange>,
    /// The points that only one side measured.
    pub only_old: Vec<String>,
    pub only_new: Vec<String>,
    pub setup: Vec<Difference>,
    /// Whether the launches of one side all started before those of the other, so that a change
    /// in the machine's speed between them looks like one between the sides.
    pub one_after_the_other: bool,
    /// Reasons to distrust the records.
    pub warnings: Vec<String>,
    /// About how many launches a side would decide the typical undecided point.
    pub launches_needed: Option<usize>,
}

/// One point that both sides measured. Ratios are of times, new over old: above 1 is slower.
#[derive(Clone, Debug, Serialize)]
pub struct Point {
    pub pattern: String,
    pub transport: String,
    pub size: u64,
    pub measure: Measure,
    pub params: Params,
    /// The numbers of old and new launches that have this point.
    pub launches: [usize; 2],
    /// The old and new time per message in a typical launch: sustained for a rate.
    pub seconds: [f64; 2],
    pub ratio: f64,
    /// 95% for this point alone. Under three launches a side, an assumed range.
    pub interval: [f64; 2],
    /// Widened for the number of points; `slower` and `faster` need it to exclude 1.
    pub sweep_interval: [f64; 2],
    /// The machine ran at two speeds, and like was compared with like.
    pub two_speeds: bool,
    pub verdict: Verdict,
    #[serde(skip)]
    pub(super) curve: String,
    /// `seconds` in the units that people quote.
    #[serde(skip)]
    pub(super) shown: [String; 2],
}

/// One further figure of a point. Ratios are of its values, new over old.
#[derive(Clone, Debug, Serialize)]
pub struct FigureChange {
    /// The index into `points`.
    pub point: usize,
    #[serde(flatten)]
    pub figure: Figure,
    /// The old and new value in a typical launch.
    pub values: [f64; 2],
    /// None, like the interval, if the value of a launch is zero or less.
    pub ratio: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub two_speeds: bool,
    /// None for a figure that is better neither high nor low.
    pub verdict: Option<Verdict>,
    #[serde(skip)]
    pub(super) shown: [String; 2],
}

/// What the launches show. A point is faster or slower, and a further figure better or worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Faster,
    Slower,
    Better,
    Worse,
    Same,
    CannotTell,
}

impl Comparison {
    /// Whether any point is slower beyond the tolerance.
    pub fn regressed(&self) -> bool {
        self.count(Verdict::Slower) > 0
    }

    /// The number of points with `verdict`.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.points.iter().filter(|point| point.verdict == verdict).count()
    }
}

impl Point {
    pub(super) fn has_enough_launches(&self) -> bool {
        self.launches.iter().all(|&launches| launches >= ENOUGH_LAUNCHES)
    }
}
