//! Round trips, one at a time.

use super::lengths::Lengths;
use crate::Result;
use crate::pattern::{Kernel, Part, Point, Task};
use crate::transport::{Arrival, Messaging, Peer};
use crate::world::Partner;

/// How a thread gets its next message.
pub trait Inbox: Send + 'static {
    fn receive(&mut self, port: &mut impl Messaging) -> Result<Arrival>;

    /// Receives, then sends a message of `own_len` on link 0, or else one like it to its sender.
    #[inline(always)]
    fn answer(&mut self, port: &mut impl Messaging, own_len: Option<usize>) -> Result<()> {
        let Arrival { link, len } = self.receive(port)?;
        let (link, len) = own_len.map_or((link, len), |len| (0, len));
        port.send(link, len)
    }
}

/// Messages of a known size on link 0.
impl Inbox for usize {
    #[inline(always)]
    fn receive(&mut self, port: &mut impl Messaging) -> Result<Arrival> {
        port.receive(0, *self).map(|()| Arrival { link: 0, len: *self })
    }

    #[inline(always)]
    fn answer(&mut self, port: &mut impl Messaging, _: Option<usize>) -> Result<()> {
        port.echo(0, *self)
    }
}

/// The end that `leads` starts each round trip.
pub struct PingPong<L, I> {
    pub leads: bool,
    pub lengths: L,
    pub inbox: I,
}

impl<L: Lengths, I: Inbox> Kernel for PingPong<L, I> {
    #[inline(always)]
    fn run(&mut self, port: &mut impl Messaging, count: u64) -> Result<()> {
        if self.leads {
            port.send(0, self.lengths.next())?;
        }
        for _ in u64::from(self.leads)..count {
            self.inbox.answer(port, self.leads.then(|| self.lengths.next()))?;
        }
        if self.leads {
            self.inbox.receive(port)?;
        }
        Ok(())
    }
}

/// The part of the rank that starts the round trips and times them, or of the one that answers.
pub fn side(leads: bool, part: impl FnOnce(&'static str) -> Part) -> Part {
    if leads { part("ping") } else { part("pong").untimed() }
}

/// `threads` independent conversations with the partner. An iteration is a round trip.
pub fn ping_pong(point: &Point, partner: Option<Partner>, threads: usize) -> Part {
    let Some(Partner { rank, leads }) = partner else { return Part::idle(point) };
    let kernel = || PingPong { leads, lengths: point.size, inbox: point.size };
    let tasks = (0..threads).map(|thread| Task::new(vec![Peer::with(rank, thread)], kernel()));
    side(leads, |role| Part::messaging(point, role, tasks.collect()))
}
