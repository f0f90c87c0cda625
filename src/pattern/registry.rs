//! What a pattern is, and which patterns and transports a binary offers.

use clap::{ArgMatches, Args, Command};

use super::variant::Variant;
use crate::transport::{Capability, Kind, TRANSPORTS};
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
}

/// The patterns and transports that a binary offers.
pub struct Registry {
    pub(crate) entries: Vec<Entry>,
    pub(crate) loads: Vec<Entry>,
    pub(crate) transports: Vec<&'static Kind>,
}

/// No pattern, and every transport of this build.
impl Default for Registry {
    fn default() -> Self {
        Self { entries: vec![], loads: vec![], transports: TRANSPORTS.iter().collect() }
    }
}

pub(crate) struct Entry {
    pub about: About,
    pub options: fn(Command) -> Command,
    pub variants: fn(&ArgMatches, &Context) -> Result<Vec<Variant>>,
}

impl Entry {
    fn of<P: Pattern>(name: &'static str) -> Self {
        Self {
            about: About { name, ..P::ABOUT },
            options: P::augment_args,
            variants: |matches, context| {
                P::from_arg_matches(matches).map_err(|why| refused!("{why}"))?.variants(context)
            },
        }
    }
}

impl Registry {
    /// Adds a pattern, in place of any that has its name.
    #[must_use]
    pub fn with<P: Pattern>(mut self) -> Self {
        self.entries.retain(|entry| entry.about.name != P::ABOUT.name);
        self.entries.push(Entry::of::<P>(P::ABOUT.name));
        self
    }

    /// Adds a kind of `--load`: a pattern of rates with its default options.
    #[must_use]
    pub fn with_load<P: Pattern>(mut self, name: &'static str) -> Self {
        self.loads.retain(|entry| entry.about.name != name);
        self.loads.push(Entry::of::<P>(name));
        self
    }

    /// Offers this transport alone.
    #[must_use]
    pub fn only_on(self, transport: &'static Kind) -> Self {
        Self { transports: vec![transport], ..self }
    }

    pub fn patterns(&self) -> impl Iterator<Item = &About> {
        self.entries.iter().map(|entry| &entry.about)
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.about.name == name)
    }
}
