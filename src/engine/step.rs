//! What is to be measured, checked as far as it can be before MPI starts.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::host::counters::Selection;
use crate::memory::Backing;
use crate::pattern::{About, Content, Part, Period, Point, Variant};
use crate::record::{Links, Measure, Outcome, Params};
use crate::report::limits::Limit;
use crate::transport::{Capability, Kind};
use crate::world::{Partner, World};
use crate::{Error, Result, seed};

/// One pattern with its options.
pub(crate) struct Step {
    /// The step as a command line, from the pattern's name on.
    pub arguments: Vec<String>,
    /// Where a plan has it, for messages.
    pub origin: Option<String>,
    pub about: About,
    /// Each with the options to start it with.
    pub transports: Vec<(&'static Kind, Params)>,
    pub points: Vec<Spec>,
    pub sampling: Sampling,
    /// If each point runs for a set time.
    pub period: Option<Period>,
    pub limits: Vec<Limit>,
    pub counters: Option<Selection>,
    pub flush_cache: bool,
    /// Whether timed messages are filled and checked too.
    pub verifies_all: bool,
    /// Whether sizes that the machine cannot hold are skipped, since nobody asked for them by name.
    pub has_default_sizes: bool,
    /// Whether what the machine cannot run is skipped, not refused.
    pub is_optional: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Sampling {
    /// The widest interval, each side of the median, that counts as precise.
    pub precision: f64,
    /// The seconds that the points share, unless a link is too slow for that.
    pub budget: f64,
    /// For each point, in place of the budget.
    pub max_time: Option<Duration>,
}

/// One point.
#[derive(Clone)]
pub(crate) struct Spec {
    /// The index into the step's transports.
    pub transport: usize,
    pub variant: Variant,
    /// The values of the transport's options.
    pub settings: Params,
    /// The heap, or huge pages.
    pub backing: Backing,
    pub size: u64,
    pub messages: Option<u64>,
    pub reps: Option<u64>,
}

/// What differs between the visits to a point.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Shape {
    pub size: usize,
    pub window: usize,
    pub checking: bool,
    pub assigned: Option<Partner>,
    pub timeout: Option<Duration>,
    pub adapter: Option<usize>,
    /// Whether a later visit will be like this one.
    pub recurs: bool,
}

impl Spec {
    /// This rank's part in the visit of this number, with all that the point's options say.
    pub(super) fn part(&self, world: &World, shape: Shape, seed: u64, visit: u64) -> Result<Part> {
        let (Shape { size, window, checking, assigned, .. }, visit_seed) =
            (shape, seed::derive([seed, visit]));
        let mut part = (self.variant.cast)(&Point {
            world,
            size,
            window,
            backing: &self.backing,
            seed,
            assigned,
            checking,
            visit_seed,
        })?;
        let wiring = &mut part.wiring;
        wiring.rotate |= self.variant.rotate;
        wiring.checking = checking && !matches!(part.content, Content::Kernel);
        (wiring.settings, wiring.timeout, wiring.rank) =
            (self.settings.clone(), shape.timeout, world.rank);
        (wiring.adapter, wiring.backing) = (shape.adapter, self.backing.clone());
        if let Some(exposure) = wiring.exposure.as_mut().filter(|it| it.backing == Backing::Heap) {
            exposure.backing = self.backing.clone();
        }
        Ok(part)
    }

    /// Whether the point has a driver, and each pair has a figure and a pace of its own.
    pub fn is_pairwise(&self) -> bool {
        matches!(self.variant.description.links, Some(Links::All | Links::Hosts | Links::Changing))
    }

    /// Whether it has a latency whose operations can be timed singly.
    pub fn can_have_tail(&self) -> bool {
        self.variant.measure() == Measure::Latency && self.variant.driver.is_none()
    }

    /// The point of a team of so many `ranks` that makes one kind of this one's load, and what it needs.
    pub(super) fn load(&self, kind: usize, ranks: usize) -> (Self, Capability) {
        /// The messages in one window of each of a rank's links.
        const IN_WINDOWS: usize = 64;
        let load = self.variant.load.as_ref().expect("a team has a load");
        let (variant, needs) = load.kinds[kind].clone();
        let window = Some((IN_WINDOWS / (ranks - 1)).clamp(2, 32));
        let (variant, mut settings) = (Variant { window, ..variant }, self.settings.clone());
        let own = |(name, value): (&String, &Value)| {
            Some((name.strip_prefix("load_")?.into(), value.clone()))
        };
        settings.extend(self.settings.iter().filter_map(own));
        (
            Self { variant, settings, size: load.size, messages: None, reps: None, ..self.clone() },
            needs,
        )
    }
}

impl Step {
    /// The seconds for which a point must be timed, so that a limit or an impact has its stalls.
    pub fn watch(&self, spec: &Spec) -> f64 {
        const WATCH: f64 = 0.5;
        let is_judged = spec.variant.load.is_some() || !self.limits_of(spec).is_empty();
        if is_judged && spec.reps.is_none() { WATCH } else { 0.0 }
    }

    pub fn limits_of(&self, spec: &Spec) -> Vec<&Limit> {
        self.limits.iter().filter(|limit| limit.applies_to(&self.outcome(spec))).collect()
    }

    /// Whether it can run where some pairs of ranks cannot talk.
    pub fn survives_dead_links(&self) -> bool {
        self.points.iter().all(|Spec { variant, .. }| {
            let has_groups = variant.first_ranks.is_some() || variant.load.is_some();
            !has_groups && variant.driver.as_ref().is_some_and(|it| it.survives_dead_links())
        })
    }

    /// The files that its drivers read.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.points.iter().filter_map(|spec| spec.variant.driver.as_ref()?.input())
    }

    /// Whether several threads of a rank will call MPI.
    pub fn needs_mpi_threads(&self) -> bool {
        self.points.iter().any(|spec| spec.variant.threaded && self.kind(spec).calls_mpi)
    }

    /// The error with the step's place in its plan, if it is from one.
    pub fn locate(&self, error: Error) -> Error {
        match &self.origin {
            Some(origin) => error.at(origin),
            None => error,
        }
    }

    pub fn kind(&self, spec: &Spec) -> &'static Kind {
        self.transports[spec.transport].0
    }

    /// A point's entry in the record, as yet without figures.
    pub fn outcome(&self, spec: &Spec) -> Outcome {
        let mut description = spec.variant.description.clone();
        description.figures.extend(spec.variant.figures.iter().map(|(figure, _)| figure.clone()));
        Outcome {
            description,
            pattern: self.about.name.into(),
            transport: self.kind(spec).name.into(),
            size: spec.size,
            measure: spec.variant.measure(),
            params: spec.variant.params.clone(),
            ..Outcome::default()
        }
    }

    /// The step's entry in the record.
    pub fn entry(&self) -> crate::record::Step {
        let timed =
            self.points.first().and_then(|spec| spec.variant.timed).unwrap_or(self.about.timed);
        crate::record::Step {
            arguments: self.arguments.clone(),
            timed: timed.into(),
            complete: false,
            seconds: None,
        }
    }
}
