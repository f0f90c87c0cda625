//! Initiators that work on the memory of targets: each rank's part.

mod initiator;
mod options;
mod target;
mod work;

use super::offsets::Walk;
use super::worker::hire;
use crate::memory::Backing;
use crate::pattern::{Headline, Part, Point, Staff, Variant};
use crate::record::{Measure, figure};
use crate::transport::{Lending, Operation, Peer, RemoteMemory, with_memory};
use crate::{Result, refused, units};
use initiator::Initiator;
pub use options::{Contention, Durability, OneSided, Persist};
use target::Target;
use work::{Slice, Work};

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
        variant = variant.param("targets", targets).param("memory", memory).param("region", region);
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
