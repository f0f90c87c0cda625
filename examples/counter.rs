//! rankbench with a one-sided pattern that has a figure of its own:
//! `mpirun -np 3 counter counter --limit 'attempts < 2'`.

use rankbench::pattern::{About, Context, Headline, Kernel, Part, Pattern, Point, Task, Variant};
use rankbench::record::{Better, Figure, Params, Unit};
use rankbench::transport::{
    Capability, Endpoint, Exposure, Operation, Peer, RemoteMemory, Request,
};
use rankbench::{Result, clap, failed};

const ATTEMPTS: Figure =
    Figure::new("attempts_per_increment", "attempts", Unit::Number, Better::Lower);

#[derive(clap::Args)]
struct Counter {}

impl Pattern for Counter {
    const ABOUT: About = About {
        name: "counter",
        summary: "Ranks increment a counter at rank 0 with compare-and-swap",
        timed: "one increment with all its attempts, the mean over ranks",
        example: "mpirun -np 3 counter counter",
        sizes: "8",
        needs: Capability::Atomics,
    };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        let variant = Variant::new(Headline::Latency { legs: 1 }, part).at_size(8);
        // The transport counts the attempts, and the kernel its increments.
        Ok(vec![
            variant.figure(ATTEMPTS, |all| Some(all.timed.sent as f64 / all.timed.own[0] as f64)),
        ])
    }
}

fn part(point: &Point) -> Result<Part> {
    point.world.needs(2)?;
    let exposure = Exposure { atomics: true, ..Exposure::default() };
    if point.world.rank > 0 {
        let task = Task::new(vec![Peer::to(0, 0)], Incrementer { expected: 0, increments: 0 });
        return Ok(Part::new(point, "initiator", vec![task]).exposing(exposure));
    }
    let peer = |rank| Peer { rank, thread: 0, sends: false, receives: false };
    let task = Task::new((1..point.world.size()).map(peer).collect(), Keeper);
    Ok(Part::new(point, "target", vec![task])
        .untimed()
        .exposing(Exposure { region: Some(8), ..exposure }))
}

struct Incrementer {
    /// The counter's value when it was last seen.
    expected: u64,
    increments: u64,
}

impl Incrementer {
    /// Whether the counter still had the value that was expected, and so has gone up.
    fn attempt(&mut self, port: &mut impl Endpoint) -> Result<bool> {
        let (expected, remote) = (self.expected, port.remote_memory()?);
        remote.post_operations(
            Operation::CompareSwap,
            [Request { offset: 0, expected }].into_iter(),
            true,
        )?;
        remote.reap_operations()?;
        let result = port.ledger().last_result().and_then(|bytes| bytes.first_chunk());
        let found = u64::from_ne_bytes(*result.expect("an atomic brings back a word"));
        let is_sound = (found >= expected).then_some(());
        port.ledger().checked(is_sound.ok_or_else(|| failed!("the counter has gone backward")));
        self.expected = found + u64::from(found == expected);
        Ok(found == expected)
    }
}

impl Kernel for Incrementer {
    fn run(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        for _ in 0..count {
            while !self.attempt(port)? {}
        }
        self.increments += count;
        port.ledger().tally.own[0] += count;
        Ok(())
    }

    fn close(&mut self, _: &mut impl Endpoint) -> Result<i64> {
        Ok(self.increments as i64)
    }
}

/// Has the counter. The engine checks that it ends at the sum of all increments.
struct Keeper;

impl Kernel for Keeper {
    fn open(&mut self, port: &mut impl Endpoint, _: &mut Params) -> Result<()> {
        port.ledger().region()?.write(0, &[0; 8])?;
        port.synchronise()
    }

    fn run(&mut self, _: &mut impl Endpoint, _: u64) -> Result<()> {
        Ok(())
    }

    fn close(&mut self, port: &mut impl Endpoint) -> Result<i64> {
        let mut word = [0; 8];
        port.synchronise()?;
        port.ledger().region()?.read(0, &mut word)?;
        Ok(-i64::from_ne_bytes(word))
    }
}

fn main() -> std::process::ExitCode {
    rankbench::cli::main(&rankbench::patterns::built_in().with::<Counter>())
}
