//! One combination of a pattern's options.

use std::rc::Rc;

use serde::Serialize;

use super::driver::Driver;
use super::part::{Cast, Part, Point};
use crate::Result;
use crate::record::{Contest, Description, Figure, LOAD, Measure, Osu, OsuLayout, Outcome, Params};
use crate::transport::{Capability, Tally};

/// How the ranks' times become the figure of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Headline {
    /// The mean, over the threads that keep time, of an iteration's time divided by its `legs`.
    Latency { legs: u64 },
    /// The slowest rank's time for an iteration.
    SlowestRank,
    /// The longest time from the common start, divided by all messages of all ranks.
    Rate,
}

/// What can be verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checks {
    Nothing,
    /// Behaviour, in a way that would spoil the figure.
    Untimed,
    Content,
}

/// What a variant may derive its own figures from. Tallies are of all ranks.
#[non_exhaustive]
pub struct Totals<'a> {
    pub outcome: &'a Outcome,
    pub timed: Tally,
    /// Of the passes that ran [`Kernel::profile`](super::Kernel::profile).
    pub profiled: Tally,
    pub ranks: usize,
}

/// Traffic that some hosts make without a break while the others are timed. It is not counted.
pub(crate) struct Load {
    /// The kinds that the hosts are dealt to, each with what it needs. With none, they sleep.
    pub kinds: Vec<(Variant, Capability)>,
    pub size: u64,
    pub hosts: LoadHosts,
}

#[derive(Clone)]
pub(crate) enum LoadHosts {
    Share(f64),
    Named(Vec<String>),
}

type Derive = dyn Fn(&Totals) -> Option<f64>;

/// A pattern with one value for each option.
#[derive(Clone)]
pub struct Variant {
    pub(crate) headline: Headline,
    pub(crate) cast: Rc<Cast>,
    pub(crate) params: Params,
    pub(crate) timed: Option<&'static str>,
    pub(crate) size: Option<u64>,
    pub(crate) threaded: bool,
    /// None leaves it to the engine.
    pub(crate) window: Option<usize>,
    pub(crate) rotate: bool,
    /// Whether the transports' options for threads and for windows apply.
    pub(crate) has_threading: bool,
    pub(crate) has_windowing: bool,
    pub(crate) checks: Checks,
    pub(crate) is_self_timed: bool,
    pub(crate) is_profiled: bool,
    pub(crate) driver: Option<Rc<dyn Driver>>,
    pub(crate) first_ranks: Option<usize>,
    pub(crate) load: Option<Rc<Load>>,
    pub(crate) figures: Vec<(Figure, Rc<Derive>)>,
    pub(crate) description: Description,
    /// Each with the fewest ranks that it is for.
    pub(crate) osu: Vec<(usize, Osu)>,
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
            window: Some(1),
            rotate: false,
            has_threading: false,
            has_windowing: false,
            checks: Checks::Content,
            is_self_timed: false,
            is_profiled: false,
            driver: None,
            first_ranks: None,
            load: None,
            figures: vec![],
            description: Description {
                figures: (headline == Headline::SlowestRank)
                    .then_some(Figure::RANK_MEAN)
                    .into_iter()
                    .collect(),
                ..Description::default()
            },
            osu: vec![],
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

    /// The same, unless it is the default.
    #[must_use]
    pub fn other_choice<T: clap::ValueEnum + Default + PartialEq>(
        self,
        name: &str,
        choice: T,
    ) -> Self {
        if choice == T::default() { self } else { self.choice(name, choice) }
    }

    /// The same, for bytes. With `None`, the name is that of a size that the kernel resolves.
    #[must_use]
    pub fn bytes(mut self, name: &str, bytes: Option<usize>) -> Self {
        self.description.sizes.push(name.into());
        self.param(name, bytes)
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

    #[must_use]
    pub fn checking(self, checks: Checks) -> Self {
        Self { checks, ..self }
    }

    /// Its kernels give their own `timed_nanos`, so the tail costs the samples nothing.
    #[must_use]
    pub fn self_timed(self) -> Self {
        Self { is_self_timed: true, ..self }
    }

    /// Each round ends with a short pass of its kernels' `profile`.
    #[must_use]
    pub fn profiled(self) -> Self {
        Self { is_profiled: true, ..self }
    }

    #[must_use]
    pub fn driven_by(mut self, driver: impl Driver) -> Self {
        self.description.links = Some(driver.links());
        Self { driver: Some(Rc::new(driver)), ..self }
    }

    /// Runs on the job's first ranks, as if there were no others. Those sleep.
    #[must_use]
    pub fn on_first(self, ranks: usize) -> Self {
        Self { first_ranks: Some(ranks), ..self }.param("ranks", ranks)
    }

    /// Runs on the hosts that do not make the load. Variants that share one are measured in turn
    /// while it runs.
    pub(crate) fn beside(mut self, name: &str, load: Rc<Load>) -> Self {
        if !load.kinds.is_empty() {
            self.description.figures.extend([
                Figure::IMPACT,
                Figure::TAIL_IMPACT,
                Figure::LOAD_RATE,
            ]);
        }
        Self { load: Some(load), ..self }.param(LOAD, name)
    }

    /// Adds a figure to the record and every report. Limits and `compare` take it too.
    #[must_use]
    pub fn figure(
        mut self,
        figure: Figure,
        value: impl Fn(&Totals) -> Option<f64> + 'static,
    ) -> Self {
        self.figures.push((figure, Rc::new(value)));
        self
    }

    /// Names a figure that its driver or the engine will add, so that a limit can be set on it.
    #[must_use]
    pub fn announcing(mut self, figure: Figure) -> Self {
        self.description.figures.push(figure);
        self
    }

    /// What a reader of the figures must know.
    #[must_use]
    pub fn note(mut self, note: &str) -> Self {
        self.description.notes.push(note.into());
        self
    }

    /// Records whether both ranks of a pair send, and the headline counts both.
    #[must_use]
    pub fn bidirectional(mut self, both_ways: bool) -> Self {
        self.description.both_ways = both_ways;
        self.param("bidirectional", both_ways)
    }

    #[must_use]
    pub fn in_contest(mut self, contest: Contest) -> Self {
        self.description.contest = Some(contest);
        self
    }

    /// Names OSU's test of the same thing on so many ranks or more. The last that fits counts.
    #[must_use]
    pub fn like_osu(mut self, fewest_ranks: usize, title: &str, layout: OsuLayout) -> Self {
        self.osu.push((fewest_ranks, Osu { title: title.into(), layout }));
        self
    }

    pub(crate) fn measure(&self) -> Measure {
        if self.headline == Headline::Rate { Measure::Rate } else { Measure::Latency }
    }

    pub(crate) fn legs(&self) -> u64 {
        if let Headline::Latency { legs } = self.headline { legs.max(1) } else { 1 }
    }
}
