//! A setup as a variant, and each rank's part in it.

use rankbench::memory::Backing;
use rankbench::pattern::{Headline, Part, Point, Task, Totals, Variant};
use rankbench::record::{Better, Figure, Measure, OsuLayout, Unit};
use rankbench::transport::{Exposure, Operation, Peer};
use rankbench::{Result, refused, units};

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
        let Self { operation, threads, targets, region, walk, .. } = self;
        let mut variant =
            walk.label(Variant::new(headline, move |point| self.part(point)).timed(timed));
        variant =
            variant.choice("measure", measure).param("threads", threads).threaded(threads > 1);
        variant = variant.param("targets", targets).param("memory", memory).bytes("region", region);
        variant = match (operation, measure) {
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
        let work = Work {
            setup: self.clone(),
            initiators: (point.world.size() - self.targets) * self.threads,
            size,
            window: point.window,
            seed: point.visit_seed,
        };
        let (region, is_target) = (work.region()?, rank < self.targets);
        let mut part = if is_target {
            let served: Vec<_> = (rank..work.initiators).step_by(self.targets).collect();
            let peers = served.iter().map(|&number| work.initiator(number)).collect();
            let task = Task::new(peers, Target::new(&work, &served, region, point.checking));
            Part::new(point, if served.is_empty() { Part::IDLE } else { "target" }, vec![task])
                .untimed()
        } else {
            let task = |number| {
                let initiator = Initiator::new(&work, work.slice(number, region), point.checking);
                Task::new(vec![Peer::to(number % self.targets, 0)], initiator)
            };
            let first = (rank - self.targets) * self.threads;
            Part::new(point, "initiator", (first..first + self.threads).map(task).collect())
        };
        part.wiring.rotate = point.checking;
        Ok(part.exposing(Exposure {
            region: is_target.then_some(region),
            backing: self.backing.clone(),
            atomics: self.operation.is_atomic(),
            read_back: self.persist == Persist::Read,
        }))
    }
}
