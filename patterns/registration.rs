use rankbench::memory::{Backing, Buffer, Domains, Pool};
use rankbench::options::List;
use rankbench::pattern::{About, Checks, Context, Headline, Kernel, Part, Pattern, Task, Variant};
use rankbench::record::Params;
use rankbench::transport::{Capability, Endpoint};
use rankbench::{Result, clap};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    Register,
    Pool,
}

#[derive(clap::Args)]
pub struct Registration {
    /// Register and deregister a buffer, or take one from a pool and return it
    #[arg(long, value_name = "register,pool", default_value = "register,pool")]
    mode: List<Source>,
}

impl Pattern for Registration {
    const ABOUT: About = About {
        name: "registration",
        summary: "Registering memory, beside taking it from a pool",
        timed: "registering resident memory with every device in use and deregistering it, or \
                taking a buffer from a pool and returning it; all ranks at once, the mean over them",
        example: "mpirun -np 1 rankbench registration --sizes 4K,1M",
        sizes: "4K..16M",
        needs: Capability::Registration,
    };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        Ok(self.mode.iter().map(|mode| variant(mode).choice("mode", mode)).collect())
    }
}

/// Every rank gets a registered buffer and gives it back. An iteration is both.
fn variant(source: Source) -> Variant {
    let variant = Variant::new(Headline::Latency { legs: 1 }, move |point| {
        let borrower = Borrower {
            source,
            size: point.size,
            backing: point.backing.clone(),
            supply: Supply::None,
        };
        let mut part = Part::new(point, "member", vec![Task::new(vec![], borrower)]);
        // The buffer is not a message, so no limit on messages applies.
        (part.wiring.size, part.wiring.private) = (0, point.size);
        Ok(part)
    });
    variant.checking(Checks::Nothing)
}

enum Supply {
    None,
    Register(Buffer, Domains),
    Pool(Pool),
}

struct Borrower {
    source: Source,
    size: usize,
    backing: Backing,
    supply: Supply,
}

impl Kernel for Borrower {
    fn open(&mut self, port: &mut impl Endpoint, _: &mut Params) -> Result<()> {
        let (Self { size, backing, .. }, domains) = (&*self, port.domains());
        self.supply = match self.source {
            Source::Register => {
                Supply::Register(Buffer::backed_by(*size, backing, &domains)?, domains)
            }
            Source::Pool => Supply::Pool(Pool::backed_by(1, *size, backing, &domains)?),
        };
        Ok(())
    }

    #[inline]
    fn run(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        for _ in 0..count {
            match &mut self.supply {
                Supply::Register(buffer, domains) => buffer.reregister(domains)?,
                Supply::Pool(pool) => drop(std::hint::black_box(pool.take())),
                Supply::None => unreachable!("a kernel is opened before it runs"),
            }
            port.ledger().pulse.end_wait();
        }
        port.ledger().tally.add_local(count, self.size);
        Ok(())
    }
}
