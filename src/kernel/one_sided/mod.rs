//! Initiators that work on the memory of targets: the options, and who works where.

mod initiator;
mod target;

use std::str::FromStr;

use clap::{Args, ValueEnum};
use itertools::iproduct;

use super::offsets::{Access, Offsets, Spread, Walk};
use super::worker::hire;
use crate::memory::{Backing, CACHE_LINE, PAGE};
use crate::options::{self, Counts, List, MAX_POINTS, Threads};
use crate::pattern::{Context, Headline, Part, Point, Staff, Variant, Windowing};
use crate::record::{Measure, figure};
use crate::transport::content::key;
use crate::transport::{Capability, Lending, Operation, Peer, RemoteMemory, with_memory};
use crate::{Result, refused, units};
use initiator::Initiator;
use target::Target;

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
    /// Ranks 0 to N-1 lend their memory; the others initiate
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
    match (&kind.trim().to_lowercase()[..], detail, options::size(detail)) {
        ("heap", "", _) => Ok(Backing::Heap),
        ("huge", "", _) => Ok(Backing::Huge(2 << 20)),
        ("huge", _, Ok(page)) if [2 << 20, 1 << 30].contains(&page) => {
            Ok(Backing::Huge(page as usize))
        }
        ("file", path, _) if !path.is_empty() => {
            Ok(Backing::File { path: path.into(), overwrite: false })
        }
        _ => Err("give heap, huge, huge:2M, huge:1G or file:PATH".into()),
    }
}

/// What is done to make a write durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Persist {
    None,
    Read,
    Target,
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

/// How many words all threads of a target fight over; none if each keeps to its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contention(pub Vec<Option<usize>>);

impl FromStr for Contention {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = vec![];
        for item in text.to_lowercase().split(',').map(str::trim) {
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

/// One combination of the options.
#[derive(Clone)]
struct Setup {
    operation: Operation,
    threads: usize,
    targets: usize,
    region: Option<usize>,
    backing: Backing,
    walk: Walk,
    persist: Persist,
    contention: Option<usize>,
}

impl OneSided {
    /// `persists` is empty for reads, and `contention` for all but atomics.
    pub fn variants(
        &self,
        context: &Context,
        operation: Operation,
        persists: &[Persist],
        contention: &[Option<usize>],
    ) -> Result<Vec<Variant>> {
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
            };
            let mut variant = setup.variant(self.measure);
            if let Some(persist) = persist {
                variant = variant.choice("persist", persist);
            }
            match words {
                Some(None) => variant.param("contention", "none"),
                Some(Some(1)) => variant.param("contention", "all"),
                Some(words) => variant.param("contention", words),
                None => variant,
            }
        });
        match self.measure {
            Measure::Rate => {
                self.windowing.apply_with(context, variants.collect(), Capability::RemoteMemory)
            }
            Measure::Latency => self.windowing.forbid().map(|()| variants.collect()),
        }
    }
}

impl Setup {
    fn variant(self, measure: Measure) -> Variant {
        let (headline, timed) = match measure {
            Measure::Rate => (
                Headline::Rate,
                "all completed operations, divided by the longest time from the common start",
            ),
            Measure::Latency => (
                Headline::Latency { legs: 1 },
                "the whole time from posting an operation to its completion, one at a time, per thread",
            ),
        };
        let memory = match &self.backing {
            Backing::Heap => "heap".into(),
            Backing::Huge(page) => format!("huge:{}", units::bytes(*page as u64).replace(' ', "")),
            Backing::File { path, .. } => format!("file:{}", path.display()),
        };
        let Self { operation, threads, targets, region, walk, .. } = self;
        let mut variant =
            walk.label(Variant::new(headline, move |point| self.part(point)).timed(timed));
        variant =
            variant.choice("measure", measure).param("threads", threads).threaded(threads > 1);
        variant = variant.param("targets", targets).param("memory", memory);
        variant =
            region.into_iter().fold(variant, |variant, region| variant.param("region", region));
        // Each atomic needs a place for its result.
        variant.rotate = operation.is_atomic();
        if operation != Operation::CompareSwap {
            return variant;
        }
        variant.annotated(|outcome, totals| {
            let (successes, attempts) = (totals.timed.successes as f64, totals.timed.sent as f64);
            let rate = outcome.messages_per_second.unwrap_or(0.0) * successes / attempts;
            outcome.figures.extend([
                (figure::SUCCESSES.into(), successes),
                (figure::SUCCESSES_PER_SECOND.into(), rate),
            ]);
        })
    }

    fn part(&self, point: &Point) -> Result<Part> {
        let (rank, size) = (point.world.rank, point.size);
        point.world.needs(self.targets + 1)?;
        if self.operation.is_atomic() && size != size_of::<u64>() {
            return Err(refused!("atomic operations work on 8 bytes; leave out --sizes"));
        }
        if self.targets > 1
            && matches!(self.backing, Backing::File { .. })
            && !itertools::Itertools::all_unique(&mut point.world.hosts[..self.targets].iter())
        {
            return Err(refused!(
                "targets on one host would share the file; put them on different hosts, or use --targets 1"
            ));
        }
        let job = Work {
            setup: self.clone(),
            initiators: (point.world.size() - self.targets) * self.threads,
            size,
            window: point.window,
            seed: point.visit_seed,
        };
        let region = job.region()?;
        let is_target = rank < self.targets;
        let first = rank.saturating_sub(self.targets) * self.threads;
        let served: Vec<_> = (rank..job.initiators).step_by(self.targets).collect();
        let links = match is_target {
            true => vec![served.iter().map(|&number| job.initiator(number)).collect()],
            false => (first..first + self.threads)
                .map(|number| vec![Peer::to(number % self.targets, 0)])
                .collect(),
        };
        let mut wiring = point.wiring(links);
        wiring.rotate |= point.checking;
        wiring.lending = Some(Lending {
            region: is_target.then_some(region),
            backing: self.backing.clone(),
            atomics: self.operation.is_atomic(),
            read_back: self.persist == Persist::Read,
        });
        let (checking, is_idle) = (point.checking, is_target && served.is_empty());
        let staff: Staff = Box::new(move |connected, resolved| {
            let workers = connected.endpoints.into_iter().zip(first..).map(|(any, number)| match &connected.region {
                Some(region) => {
                    resolved.insert("region".into(), crate::memory::View::len(region).into());
                    resolved.insert("mapping".into(), serde_json::json!(region.kind()));
                    with_memory!(any, endpoint => hire(*endpoint, Target::new(&job, &served, region.clone(), checking)))
                }
                None => with_memory!(any, endpoint => {
                    let initiator = Initiator::new(&job, job.slice(number, endpoint.region_len()), checking);
                    hire(*endpoint, initiator)
                }),
            });
            workers.collect()
        });
        Ok(match is_target {
            true => Part::new(if is_idle { Part::IDLE } else { "target" }, wiring, staff).untimed(),
            false => Part::new("initiator", wiring, staff),
        })
    }
}

/// A setup at one point. Initiator threads are numbered across ranks, and dealt to the targets.
struct Work {
    setup: Setup,
    initiators: usize,
    size: usize,
    window: usize,
    seed: u64,
}

/// The places that one initiator thread works on. Its target can make the same and replay it.
struct Slice {
    start: usize,
    stride: usize,
    places: usize,
    order: Offsets,
    /// The content key of what the thread writes or reads.
    key: u64,
}

impl Slice {
    /// The next `count` places, each with its offset in the region.
    #[inline(always)]
    fn take(&mut self, count: usize) -> impl ExactSizeIterator<Item = (usize, usize)> + '_ {
        let Self { start, stride, .. } = *self;
        self.order.take(count).map(move |place| (place, start + place * stride))
    }
}

impl Work {
    fn initiator(&self, number: usize) -> Peer {
        let Setup { targets, threads, .. } = self.setup;
        Peer {
            rank: targets + number / threads,
            thread: number % threads,
            sends: false,
            receives: false,
        }
    }

    /// The most threads that one target serves.
    fn slices(&self) -> usize {
        self.initiators.div_ceil(self.setup.targets)
    }

    fn region(&self) -> Result<usize> {
        const SCATTERED: usize = 64 << 20;
        let each = |operations: usize, alignment| {
            let bytes = self.size.max(1).saturating_mul(operations).min(1 << 46);
            bytes.next_multiple_of(alignment).saturating_mul(self.slices())
        };
        let (least, natural) = match self.setup.contention {
            Some(words) => (words * CACHE_LINE, words * CACHE_LINE),
            None if self.setup.walk.access == Access::Sequential => {
                (each(1, CACHE_LINE), each(self.window, PAGE))
            }
            None => (each(1, CACHE_LINE), each(self.window, PAGE).max(SCATTERED)),
        };
        match self.setup.region {
            Some(region) if region < least => Err(refused!(
                "a region of {} cannot give each thread room for {}; give --region {least} or more",
                units::bytes(region as u64),
                units::bytes(self.size as u64),
            )),
            region => Ok(region.unwrap_or(natural)),
        }
    }

    fn slice(&self, number: usize, region: usize) -> Slice {
        let len = region / self.slices() / CACHE_LINE * CACHE_LINE;
        let (start, stride, places) = match self.setup.contention {
            Some(words) => (0, CACHE_LINE, words),
            None => (number / self.setup.targets * len, self.size, len / self.size.max(1)),
        };
        let key = key((self.seed, number));
        Slice {
            start,
            stride,
            places,
            order: Offsets::new(self.setup.walk, places, key, self.setup.threads),
            key,
        }
    }
}
