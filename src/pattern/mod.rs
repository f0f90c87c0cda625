//! What a pattern is, and the registry of them.
//!
//! A [`Pattern`] is its options. They multiply into [`Variant`]s; a variant and a size make a
//! [`Point`]; at each point every rank has a [`Part`], in which each thread runs a kernel.

mod part;
mod shared;
mod variant;

use clap::{ArgMatches, Args, Command};
pub use part::{Part, Point, World};
pub(crate) use part::{Staff, Visit};
pub use shared::{Threading, Windowing};
pub(crate) use variant::{Checks, Detail, Totals};
pub use variant::{Headline, Variant};

use crate::transport::{Capability, Kind};
use crate::{Result, refused};

/// What the help and the list say of a pattern.
#[derive(Clone, Copy, Debug)]
pub struct About {
    /// In lower case, with `-` between words.
    pub name: &'static str,
    /// One line.
    pub summary: &'static str,
    /// The definition of the figure.
    pub timed: &'static str,
    pub example: &'static str,
    /// The default of `--sizes`.
    pub sizes: &'static str,
    pub needs: Capability,
}

/// A communication pattern. The type holds the pattern's own options.
pub trait Pattern: Args {
    const ABOUT: About;

    /// One variant for each combination of the options that are lists.
    fn variants(&self, context: &Context) -> Result<Vec<Variant>>;
}

/// What is known when variants are made, which is before MPI starts.
pub struct Context<'a> {
    pub(crate) transport: &'a Kind,
    pub(crate) all_transports: &'a [&'a Kind],
    /// How many ranks the launcher says that it started.
    pub launched_ranks: Option<usize>,
}

impl Context<'_> {
    /// The name of the transport that the variants are for.
    pub fn transport(&self) -> &'static str {
        self.transport.name
    }

    pub fn can(&self, capability: Capability) -> bool {
        self.transport.can(capability)
    }

    /// Whether an option applies to this transport. It is refused if it applies to none of the run's.
    pub fn takes(&self, option: &str, capability: Capability) -> Result<bool> {
        if self.all_transports.iter().any(|kind| kind.can(capability)) {
            return Ok(self.can(capability));
        }
        Err(refused!(
            "{option} has no meaning on {}; leave it out or change --transport",
            self.transport()
        ))
    }
}

/// The patterns that a binary offers.
#[derive(Default)]
pub struct Registry(pub(crate) Vec<Entry>);

pub(crate) struct Entry {
    pub about: About,
    pub options: fn(Command) -> Command,
    pub variants: fn(&ArgMatches, &Context) -> Result<Vec<Variant>>,
}

impl Registry {
    /// Adds a pattern, in place of any that has its name.
    #[must_use]
    pub fn with<P: Pattern>(mut self) -> Self {
        self.0.retain(|entry| entry.about.name != P::ABOUT.name);
        self.0.push(Entry {
            about: P::ABOUT,
            options: P::augment_args,
            variants: |matches, context| {
                P::from_arg_matches(matches).map_err(|why| refused!("{why}"))?.variants(context)
            },
        });
        self
    }

    pub fn patterns(&self) -> impl Iterator<Item = &About> {
        self.0.iter().map(|entry| &entry.about)
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.about.name == name)
    }
}
