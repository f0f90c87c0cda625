//! A setup as a variant, and each rank's part in it.

use rankbench::memory::Backing;
use rankbench::pattern::{Headline, Part, Point, Task, Totals, Variant};
use rankbench::record::{Better, Figure, Measure, OsuLayout, Unit};
use rankbench::schedule::Pairing;
use rankbench::transport::{Exposure, Operation, Peer};
use rankbench::{Result, refused, seed, units};

use super::both::Both;
use super::initiator::Initiator;
use super::target::Target;
use super::work::{Persist, Setup, Work};

/// Compare-and-swap operations that swapped, in the timed samples.
const SUCCESSES: Figure = Figure::new("successes", "successes", Unit::Number, Better::Neither);
const SUCCESS_RATE: Figure =
    Figure::new("successes_per_second", "success rate", Unit::PerSecond, Better::Higher);

impl Setup {
    pub fn variant(self, measure: Measure) -> Variant {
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
        let Self { operation, threads, targets, region, walk, bidirectional, immediate, .. } = self;
        let mut variant =
            walk.label(Variant::new(headline, move |point| self.part(point)).timed(timed));
        variant =
            variant.choice("measure", measure).param("threads", threads).threaded(threads > 1);
        variant = variant.param("memory", memory).bytes("region", region);
        variant = variant.param("immediate", immediate.then_some(true));
        variant = if bidirectional {
            variant.bidirectional(true)
        } else {
            variant.param("targets", targets)
        };
        variant = match (operation, measure) {
            (Operation::Write, _) if bidirectional => {
                variant.like_osu(2, "MPI_Put Bi-directional Bandwidth", OsuLayout::Bandwidth)
            }
            _ if bidirectional => variant,
            (Operation::Write, Measure::Rate) => {
                variant.like_osu(2, "MPI_Put Bandwidth", OsuLayout::Bandwidth)
            }
            (Operation::Read, Measure::Rate) => {
                variant.like_osu(2, "MPI_Get Bandwidth", OsuLayout::Bandwidth)
            }
            (_, Measure::Rate) => variant,
            (_, Measure::Latency) => {
                let title = match operation {
                    Operation::Write => "MPI_Put Latency",
                    Operation::Read => "MPI_Get latency",
                    Operation::CompareSwap => "MPI_Compare_and_swap latency",
                    Operation::FetchAdd => "MPI_Fetch_and_op latency",
                };
                variant.like_osu(2, title, OsuLayout::Latency)
            }
        };
        if operation != Operation::CompareSwap {
            return variant;
        }
        let rate = |Totals { outcome, timed, .. }: &Totals| {
            Some(outcome.messages_per_second? * timed.own[0] as f64 / timed.sent as f64)
        };
        variant.figure(SUCCESSES, |it| Some(it.timed.own[0] as f64)).figure(SUCCESS_RATE, rate)
    }

    fn part(&self, point: &Point) -> Result<Part> {
        point.world.needs(self.targets + 1)?;
        if self.operation.is_atomic() && point.size != size_of::<u64>() {
            return Err(refused!("atomic operations work on 8 bytes; leave out --sizes"));
        }
        let targets = if self.bidirectional { point.world.size() / 2 * 2 } else { self.targets };
        if matches!(self.backing, Backing::File { .. })
            && !itertools::Itertools::all_unique(&mut point.world.hosts[..targets].iter())
        {
            return Err(refused!(
                "targets on one host would share the file; put them on different hosts, or have \
                 only one"
            ));
        }
        let (mut part, region) =
            if self.bidirectional { self.paired(point) } else { self.dealt(point) }?;
        part.wiring.rotate = point.checking;
        Ok(part.exposing(Exposure {
            region: (point.world.rank < targets).then_some(region),
            backing: self.backing.clone(),
            atomics: self.operation.is_atomic(),
            read_back: self.persist == Persist::Read,
            immediate: self.immediate,
        }))
    }

    fn work(&self, point: &Point, initiators: usize, seed: u64) -> Work {
        Work { setup: self.clone(), initiators, size: point.size, window: point.window, seed }
    }

    /// The first ranks are targets, and the others' threads are dealt to them. With the region's size.
    fn dealt(&self, point: &Point) -> Result<(Part, usize)> {
        let initiators = (point.world.size() - self.targets) * self.threads;
        let (rank, work) = (point.world.rank, self.work(point, initiators, point.visit_seed));
        let region = work.region()?;
        if rank < self.targets {
            let served: Vec<_> = (rank..initiators).step_by(self.targets).collect();
            let peers = served.iter().map(|&number| work.initiator(number)).collect();
            let task = Task::new(peers, Target::new(&work, &served, region, point.checking));
            let role = if served.is_empty() { Part::IDLE } else { "target" };
            return Ok((Part::new(point, role, vec![task]).untimed(), region));
        }
        let task = |number| {
            let initiator = Initiator::new(&work, work.slice(number, region), point.checking);
            Task::new(vec![Peer::to(number % self.targets, 0)], initiator)
        };
        let first = (rank - self.targets) * self.threads;
        let tasks = (first..first + self.threads).map(task).collect();
        Ok((Part::new(point, "initiator", tasks), region))
    }

    /// Ranks pair up, and each thread is both to its like at the partner.
    fn paired(&self, point: &Point) -> Result<(Part, usize)> {
        let Some(partner) = Pairing::Halves.partner(point.world, point.seed)? else {
            return Ok((Part::new(point, Part::IDLE, vec![]).untimed(), 0));
        };
        let [own, theirs] = [point.world.rank, partner.rank].map(|rank| {
            self.work(point, self.threads, seed::derive([point.visit_seed, rank as u64]))
        });
        let (region, checking) = (own.region()?, point.checking);
        let task = |thread| {
            let initiator = Initiator::new(&own, own.slice(thread, region), checking);
            let target = Target::new(&theirs, &[thread], region, checking);
            let lockstep = own.waits_for_target(checking).then_some(point.window as u64);
            Task::new(vec![Peer::to(partner.rank, thread)], Both::new(initiator, target, lockstep))
        };
        let tasks = (0..self.threads).map(task).collect();
        Ok((Part::new(point, "initiator and target", tasks), region))
    }
}
