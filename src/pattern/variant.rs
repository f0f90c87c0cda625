//! One combination of a pattern's options.

use std::rc::Rc;

use serde::Serialize;

use super::{Part, Point};
use crate::Result;
use crate::record::{Measure, Outcome, Params};
use crate::schedule::Survey;
use crate::transport::{Communicator, Tally};

/// How the ranks' times become the figure of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headline {
    /// The mean, over the threads that keep time, of a step's time divided by its `legs`.
    Latency { legs: u64 },
    /// The slowest rank's time for a step.
    SlowestRank,
    /// The longest time from the common start, divided by all messages of all ranks.
    Rate,
}

/// What a pass of its own finds out about single steps.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Tail,
    Phases,
}

/// What can be verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Checks {
    Nothing,
    /// Behaviour, in a way that would spoil the figure.
    Untimed,
    Content,
}

/// What a variant may derive further figures from.
pub(crate) struct Totals {
    pub timed: Tally,
    pub ranks: usize,
}

type Cast = dyn Fn(&Point) -> Result<Part>;
type Annotate = dyn Fn(&mut Outcome, &Totals);

/// A pattern with one value for each option.
#[derive(Clone)]
pub struct Variant {
    pub(crate) headline: Headline,
    pub(crate) cast: Rc<Cast>,
    pub(crate) params: Params,
    pub(crate) timed: Option<&'static str>,
    pub(crate) size: Option<u64>,
    pub(crate) threaded: bool,
    pub(crate) communicator: Communicator,
    /// None leaves it to the harness.
    pub(crate) window: Option<usize>,
    pub(crate) post_list: Option<usize>,
    pub(crate) signal_every: Option<usize>,
    pub(crate) rotate: bool,
    pub(crate) checks: Checks,
    pub(crate) detail: Option<Detail>,
    pub(crate) survey: Option<Survey>,
    pub(crate) annotate: Option<Rc<Annotate>>,
}

impl Variant {
    /// `cast` gives the calling rank's part at a point. It runs on every rank for every visit.
    pub fn new(headline: Headline, cast: impl Fn(&Point) -> Result<Part> + 'static) -> Self {
        Self {
            headline,
            cast: Rc::new(cast),
            params: Params::new(),
            timed: None,
            size: None,
            threaded: false,
            communicator: Communicator::Shared,
            window: Some(1),
            post_list: None,
            signal_every: None,
            rotate: false,
            checks: Checks::Content,
            detail: (headline != Headline::Rate).then_some(Detail::Tail),
            survey: None,
            annotate: None,
        }
    }

    /// Adds to what identifies the variant's points in the record. A `None` adds nothing.
    #[must_use]
    pub fn param(mut self, name: &str, value: impl Serialize) -> Self {
        let value = Some(serde_json::json!(value)).filter(|value| !value.is_null());
        self.params.extend(value.map(|value| (name.into(), value)));
        self
    }

    /// The same, for a choice on the command line.
    #[must_use]
    pub fn choice(self, name: &str, choice: impl clap::ValueEnum) -> Self {
        self.param(name, crate::options::name_of(&choice))
    }

    /// Says that some rank has several threads, so that MPI is started at the level for that.
    #[must_use]
    pub fn threaded(mut self, threaded: bool) -> Self {
        self.threaded |= threaded;
        self
    }

    /// A definition of the figure for the header, in place of the pattern's general one.
    #[must_use]
    pub fn timed(self, definition: &'static str) -> Self {
        Self { timed: Some(definition), ..self }
    }

    /// Measures this size only, whatever `--sizes` says.
    #[must_use]
    pub fn at_size(self, size: u64) -> Self {
        Self { size: Some(size), ..self }
    }

    /// Measures many pairings in turn. Each gives a rank its [`Point::assigned`] partner.
    #[must_use]
    pub fn surveyed(self, survey: Survey) -> Self {
        Self { survey: Some(survey), detail: None, ..self }
    }

    pub(crate) fn annotated(self, annotate: impl Fn(&mut Outcome, &Totals) + 'static) -> Self {
        Self { annotate: Some(Rc::new(annotate)), ..self }
    }

    pub(crate) fn measure(&self) -> Measure {
        if self.headline == Headline::Rate { Measure::Rate } else { Measure::Latency }
    }

    pub(crate) fn legs(&self) -> u64 {
        if let Headline::Latency { legs } = self.headline { legs.max(1) } else { 1 }
    }
}
