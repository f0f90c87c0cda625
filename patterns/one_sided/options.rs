//! The options of the one-sided patterns, and the setups that they multiply into.

use std::str::FromStr;

use itertools::iproduct;
use rankbench::clap::{self, Args};
use rankbench::kernel::{Access, Spread};
use rankbench::memory::Backing;
use rankbench::options::{self, Counts, List, MAX_POINTS, Threads};
use rankbench::pattern::{Context, Variant, Windowing};
use rankbench::record::Measure;
use rankbench::transport::{Capability, Operation};
use rankbench::{Result, refused};

use super::work::{Persist, Setup};

/// The options that all one-sided patterns have.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct OneSided {
    /// A window of operations in flight, or one at a time
    #[arg(long, default_value = "rate")]
    measure: Measure,
    /// Threads per initiator, each with a connection to one target
    #[arg(long, value_name = "COUNTS", default_value = "1")]
    threads: Threads,
    /// Ranks 0 to N-1 expose their memory; the others initiate
    #[arg(long, value_name = "COUNTS", default_value = "1")]
    targets: Counts,
    /// Each target's memory [default: a window for each thread; 64M or more unless sequential]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| options::size_within(text, 1..=1 << 46))]
    region: Option<usize>,
    /// The order in which a thread visits its part of the region
    #[arg(long, value_name = "sequential,random,zipf", default_value = "sequential")]
    access: List<Access>,
    #[command(flatten)]
    spread: Spread,
    /// Where the region comes from
    #[arg(long, value_name = "heap|huge|huge:1G|file:PATH", default_value = "heap", value_parser = backing)]
    memory: Backing,
    /// Let --memory file:PATH destroy the contents of a file or device that exists
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    windowing: Windowing,
}

fn backing(text: &str) -> Result<Backing, String> {
    let (kind, detail) =
        text.split_once(':').map_or((text, ""), |(kind, rest)| (kind, rest.trim()));
    match (&kind.trim().to_lowercase()[..], detail) {
        ("heap", "") => Ok(Backing::Heap),
        ("huge", "") => Ok(Backing::Huge(2 << 20)),
        ("huge", page) => options::huge_page(page).map(Backing::Huge),
        ("file", path) if !path.is_empty() => {
            Ok(Backing::File { path: path.into(), overwrite: false })
        }
        _ => Err("give heap, huge, huge:2M, huge:1G or file:PATH".into()),
    }
}

/// The option of the patterns that change the target's memory.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Durability {
    /// none: not durable. read: a small read after each signalled batch. target: the target
    /// flushes each window's ranges and acknowledges
    #[arg(long, value_name = "none,read,target", default_value = "none")]
    pub persist: List<Persist>,
}

/// The option of the patterns that move data.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Duplex {
    /// Pair the ranks, have each work on its partner's memory, and count both ways
    #[arg(long, conflicts_with = "targets")]
    pub bidirectional: bool,
}

/// What the options of one pattern add to those of all.
#[derive(Default)]
pub struct Extras<'a> {
    pub persists: &'a [Persist],
    pub contention: &'a [Option<usize>],
    pub bidirectional: bool,
    pub immediate: bool,
}

/// How many words all threads of a target fight over; none if each keeps to its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contention(pub Vec<Option<usize>>);

impl FromStr for Contention {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = vec![];
        for item in options::items(&text.to_lowercase())? {
            match item {
                "none" => all.push(None),
                "all" => all.push(Some(1)),
                _ => all.extend(
                    item.parse::<Counts>()
                        .map_err(|why| why + ", or none or all")?
                        .iter()
                        .map(Some),
                ),
            }
        }
        Ok(Self(itertools::Itertools::unique(all.into_iter()).collect()))
    }
}

impl OneSided {
    pub fn variants(
        &self,
        context: &Context,
        operation: Operation,
        Extras { persists, contention, bidirectional, immediate }: Extras,
    ) -> Result<Vec<Variant>> {
        if bidirectional && self.measure == Measure::Latency {
            return Err(refused!("--bidirectional goes with --measure rate"));
        }
        if immediate && !context.can(Capability::Immediates) {
            return Err(refused!(
                "{} lacks {}; give --transport verbs, or leave out --immediate",
                context.transport(),
                Capability::Immediates
            ));
        }
        let backing = match (self.memory.clone(), self.overwrite) {
            (Backing::File { path, .. }, overwrite) => Backing::File { path, overwrite },
            (_, true) => return Err(refused!("--overwrite goes with --memory file:PATH")),
            (backing, false) => backing,
        };
        let or_absent =
            |count: usize| (0..count.max(1)).map(move |index| (index < count).then_some(index));
        let walks = self.spread.walks(&self.access.0)?;
        let all = iproduct!(
            or_absent(persists.len()),
            or_absent(contention.len()),
            walks,
            self.targets.iter(),
            self.threads.iter()
        );
        let variants = all.take(MAX_POINTS + 1).map(|(persist, words, walk, targets, threads)| {
            let (persist, words) =
                (persist.map(|index| persists[index]), words.map(|index| contention[index]));
            let setup = Setup {
                operation,
                threads,
                targets,
                region: self.region,
                backing: backing.clone(),
                walk,
                persist: persist.unwrap_or(Persist::None),
                contention: words.flatten(),
                bidirectional,
                immediate,
            };
            let mut variant = setup.variant(self.measure);
            if let Some(persist) = persist {
                variant = variant.choice("persist", persist);
            }
            if persist == Some(Persist::None) {
                variant = variant.note("persist none: not durable");
            }
            match words {
                Some(None) => variant.param("contention", "none"),
                Some(Some(1)) => variant.param("contention", "all"),
                Some(words) => variant.param("contention", words),
                None => variant,
            }
        });
        match self.measure {
            Measure::Rate => self.windowing.apply(context, variants.collect()),
            Measure::Latency => self.windowing.forbid().map(|()| variants.collect()),
        }
    }
}
