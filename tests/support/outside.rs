//! A binary for the tests, with patterns that misbehave.

// That they compile here shows that the built-in patterns need only the public API.
#[expect(dead_code, reason = "generating their code again would take long")]
#[path = "../../patterns/mod.rs"]
mod patterns;

use rankbench::kernel::{Kernel, Task};
use rankbench::pattern::{About, Context, Headline, Part, Pattern, Variant};
use rankbench::schedule::Pairing;
use rankbench::transport::{Capability, Messaging, Peer};
use rankbench::{Result, clap};

#[derive(clap::Args)]
struct Panic {}

impl Pattern for Panic {
    const ABOUT: About = About {
        name: "panic",
        summary: "",
        timed: "",
        example: "",
        sizes: "8",
        needs: Capability::Messaging,
    };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        Ok(vec![Variant::new(Headline::Rate, |point| {
            let rank = point.world.rank;
            Ok(Part::messaging(
                point,
                "member",
                vec![Task::new(vec![Peer::with(1 - rank, 0)], OnRank(rank))],
            ))
        })])
    }
}

struct OnRank(usize);

impl Kernel for OnRank {
    fn run(&mut self, port: &mut impl Messaging, _: u64) -> Result<()> {
        assert!(self.0 == 0, "the kernel gave up");
        port.receive(0, 8)
    }
}

/// Asks for a second thread once it has been checked.
#[derive(clap::Args)]
struct Grow {}

impl Pattern for Grow {
    const ABOUT: About = About { name: "grow", ..Panic::ABOUT };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        let threads = std::cell::Cell::new(1);
        Ok(vec![Variant::new(Headline::Latency { legs: 2 }, move |point| {
            let partner = Pairing::Halves.partner(point.world, point.seed)?;
            Ok(rankbench::kernel::ping_pong(point, partner, threads.replace(2)))
        })])
    }
}

fn main() -> std::process::ExitCode {
    rankbench::cli::main(&rankbench::patterns::built_in().with::<Panic>().with::<Grow>())
}
