//! Getting registered memory: by registering it, or from a pool.

use clap::ValueEnum;

use super::worker::{Job, hire};
use crate::Result;
use crate::memory::{Buffer, Domains, Pool};
use crate::pattern::{Checks, Headline, Part, Staff, Variant};
use crate::transport::{Endpoint, with_messaging};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum BufferSource {
    Register,
    Pool,
}

/// Every rank gets a registered buffer and gives it back. A step is both.
pub fn registration(source: BufferSource) -> Variant {
    let variant = Variant::new(Headline::Latency { legs: 1 }, move |point| {
        let (size, mut wiring) = (point.size, point.wiring(vec![]));
        // The buffer is not a message, so no limit on messages applies.
        (wiring.size, wiring.private) = (0, size);
        let staff: Staff = Box::new(move |connected, _| {
            let worker = |any| {
                let supply = match source {
                    BufferSource::Register => Supply::Register(
                        Buffer::new(size, &connected.domains)?,
                        connected.domains.clone(),
                    ),
                    BufferSource::Pool => Supply::Pool(Pool::new(1, size, &connected.domains)?),
                };
                Ok(with_messaging!(any, endpoint => hire(*endpoint, Borrower { supply, size })))
            };
            connected.endpoints.into_iter().map(worker).collect()
        });
        Ok(Part::new("member", wiring, staff))
    });
    Variant { checks: Checks::Nothing, ..variant }
}

enum Supply {
    Register(Buffer, Domains),
    Pool(Pool),
}

struct Borrower {
    supply: Supply,
    size: usize,
}

impl<E: Endpoint> Job<E> for Borrower {
    #[inline]
    fn run(&mut self, port: &mut E, count: u64) -> Result<Option<u64>> {
        for _ in 0..count {
            match &mut self.supply {
                Supply::Register(buffer, domains) => buffer.reregister(domains)?,
                Supply::Pool(pool) => drop(std::hint::black_box(pool.take())),
            }
            port.ledger().pulse.end_wait();
        }
        port.ledger().tally.add_local(count, self.size);
        Ok(None)
    }
}
