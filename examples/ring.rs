//! rankbench with one more pattern: `mpirun -np 4 ring ring --sizes 8,64K`.

use rankbench::kernel::{Kernel, Task};
use rankbench::options::Counts;
use rankbench::pattern::{About, Context, Headline, Part, Pattern, Point, Variant};
use rankbench::transport::{Capability, Link, Messaging, Peer};
use rankbench::{Result, clap, refused};

#[derive(clap::Args)]
struct Ring {
    /// How many ranks further on each message goes
    #[arg(long, value_name = "COUNTS", default_value = "1")]
    stride: Counts,
}

impl Pattern for Ring {
    const ABOUT: About = About {
        name: "ring",
        summary: "Every rank sends to the next and receives from the last",
        timed: "one exchange with both neighbours, the mean over ranks",
        example: "mpirun -np 4 ring ring --stride 1,2",
        sizes: "8..64K",
        needs: Capability::Messaging,
    };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        let variant = |stride| {
            Variant::new(Headline::Latency { legs: 1 }, move |point| part(point, stride))
                .param("stride", stride)
        };
        Ok(self.stride.iter().map(variant).collect())
    }
}

/// What the calling rank does.
fn part(point: &Point, stride: usize) -> Result<Part> {
    point.world.needs(2)?;
    let (rank, ranks) = (point.world.rank, point.world.size());
    if stride >= ranks {
        return Err(refused!("a stride of {stride} goes around {ranks} ranks; give a smaller one"));
    }
    let (next, last) = ((rank + stride) % ranks, (rank + ranks - stride) % ranks);
    // Two threads have one link, whichever way it is used.
    let peers = if next == last {
        vec![Peer::with(next, 0)]
    } else {
        vec![Peer::to(next, 0), Peer::from(last, 0)]
    };
    let exchange = Exchange { next: 0, last: peers.len() - 1, size: point.size };
    Ok(Part::messaging(point, "member", vec![Task::new(peers, exchange)]))
}

struct Exchange {
    next: Link,
    last: Link,
    size: usize,
}

impl Kernel for Exchange {
    fn run(&mut self, port: &mut impl Messaging, count: u64) -> Result<()> {
        for _ in 0..count {
            port.post_receives(self.last, 1, self.size)?;
            port.send(self.next, self.size)?;
            port.reap(self.last)?;
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    rankbench::cli::main(&rankbench::patterns::built_in().with::<Ring>())
}
