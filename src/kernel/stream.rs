//! Windows of messages, each acknowledged before the next. A step is one message of each sender.

use super::{Kernel, Lengths, Task};
use crate::Result;
use crate::pattern::{Part, Point};
use crate::schedule::{Direction, Fan, Partner, Share, Spoke};
use crate::transport::{Link, Messaging, Peer};

/// One window of a link's batch.
#[derive(Clone, Copy)]
pub(super) struct Window {
    count: usize,
    is_first: bool,
    is_last: bool,
}

/// What a thread does with one window on one link.
pub(super) trait Turn<P>: Send + 'static {
    fn post(&mut self, port: &mut P, link: Link, window: Window) -> Result<()>;

    fn reaped(&mut self, _port: &mut P, _link: Link, _count: usize) -> Result<()> {
        Ok(())
    }
}

/// Keeps a window going on each link, each at its own pace.
pub(super) struct Pump {
    window: u64,
    /// Each link's share, and what it has yet to reap.
    links: Vec<(Share, u64)>,
}

impl Pump {
    pub fn new(window: usize, shares: impl IntoIterator<Item = Share>) -> Self {
        Self { window: window as u64, links: shares.into_iter().map(|share| (share, 0)).collect() }
    }

    #[inline]
    pub fn run<P: Messaging>(
        &mut self,
        port: &mut P,
        count: u64,
        turn: &mut impl Turn<P>,
    ) -> Result<()> {
        let (next, mut busy) = (|left: u64| left.min(self.window) as usize, 0);
        let window =
            |left, is_first| Window { count: next(left), is_first, is_last: left <= self.window };
        for (link, (share, left)) in self.links.iter_mut().enumerate() {
            *left = share.of(count);
            if *left > 0 {
                turn.post(port, link, window(*left, true))?;
                busy += 1;
            }
        }
        while busy > 0 {
            let mut moved = false;
            for (link, (_, left)) in self.links.iter_mut().enumerate().filter(|(_, it)| it.1 > 0) {
                if busy == 1 {
                    port.reap(link)?;
                } else if !port.try_reap(link)? {
                    continue;
                }
                turn.reaped(port, link, next(*left))?;
                *left -= next(*left) as u64;
                match *left {
                    0 => busy -= 1,
                    left => turn.post(port, link, window(left, false))?,
                }
                moved = true;
            }
            if !moved {
                port.relax();
            }
        }
        Ok(())
    }
}

pub(super) struct Sending<L> {
    pub lengths: L,
    /// Start each window before the last one is acknowledged. That suits a receiver that posts
    /// nothing ahead, and would stand idle while its acknowledgement travels.
    pub runs_ahead: bool,
}

impl<P: Messaging, L: Lengths> Turn<P> for Sending<L> {
    #[inline]
    fn post(&mut self, port: &mut P, link: Link, window: Window) -> Result<()> {
        port.post_sends(link, window.count, || self.lengths.next())?;
        let due =
            if self.runs_ahead { u8::from(!window.is_first) + u8::from(window.is_last) } else { 1 };
        (0..due).try_for_each(|_| port.expect_acknowledgement(link))
    }
}

/// Of messages of this size.
pub(super) struct Receiving(pub usize);

impl<P: Messaging> Turn<P> for Receiving {
    #[inline]
    fn post(&mut self, port: &mut P, link: Link, Window { count, .. }: Window) -> Result<()> {
        port.post_receives(link, count, self.0)
    }

    #[inline]
    fn reaped(&mut self, port: &mut P, link: Link, _: usize) -> Result<()> {
        port.acknowledge(link)
    }
}

/// Both ways at once. The peer's window stands in for an acknowledgement.
struct Exchanging(usize);

impl<P: Messaging> Turn<P> for Exchanging {
    #[inline]
    fn post(&mut self, port: &mut P, link: Link, Window { count, .. }: Window) -> Result<()> {
        port.post_receives(link, count, self.0)?;
        port.post_sends(link, count, || self.0)
    }
}

pub(super) struct Stream<T>(Pump, T);

/// A `Turn` for every transport is what makes a `Kernel`; Rust cannot say that as a bound.
macro_rules! stream_kernels {
    ($(impl$(<$lengths:ident>)? for $turn:ty;)*) => {$(
        impl$(<$lengths: Lengths>)? Kernel for Stream<$turn> {
            #[inline]
            fn run(&mut self, port: &mut impl Messaging, count: u64) -> Result<()> {
                self.0.run(port, count, &mut self.1)
            }
        }
    )*};
}

stream_kernels! {
    impl<L> for Sending<L>;
    impl for Receiving;
    impl for Exchanging;
}

/// A thread that takes `turn`s on `spokes`.
pub(super) fn task<T>(point: &Point, spokes: &[Spoke], turn: T) -> Task
where
    Stream<T>: Kernel,
{
    let pump = Pump::new(point.window, spokes.iter().map(|spoke| spoke.share));
    Task::new(spokes.iter().map(|spoke| spoke.peer).collect(), Stream(pump, turn))
}

fn one_way(point: &Point, threads: &[Vec<Spoke>]) -> Part {
    let sends = threads[0][0].peer.sends;
    let tasks = threads.iter().map(|spokes| match sends {
        true => task(point, spokes, Sending { lengths: point.size, runs_ahead: false }),
        false => task(point, spokes, Receiving(point.size)),
    });
    in_whole_windows(point, threads, Part::messaging(point, role(sends), tasks.collect()))
}

pub(super) fn role(sends: bool) -> &'static str {
    if sends { "sender" } else { "receiver" }
}

/// A sender deals its messages over its links, each of which should get whole windows.
pub(super) fn in_whole_windows(point: &Point, threads: &[Vec<Spoke>], part: Part) -> Part {
    let senders = threads.iter().filter(|spokes| spokes[0].peer.sends);
    part.in_runs_of(point.window * senders.map(Vec::len).max().unwrap_or(1))
}

/// `threads` streams from the leading rank to its partner, or both ways.
pub fn stream(
    point: &Point,
    partner: Option<Partner>,
    threads: usize,
    bidirectional: bool,
) -> Part {
    let Some(Partner { rank, leads }) = partner else { return Part::idle(point) };
    let (sends, receives) = (leads || bidirectional, !leads || bidirectional);
    let spokes =
        |thread| vec![Spoke { peer: Peer { rank, thread, sends, receives }, share: Share::ALL }];
    let threads: Vec<_> = (0..threads).map(spokes).collect();
    if !bidirectional {
        return one_way(point, &threads);
    }
    let tasks = threads.iter().map(|spokes| task(point, spokes, Exchanging(point.size)));
    Part::messaging(point, "sender and receiver", tasks.collect())
}

/// Streams between a fan's centre and the other ranks, which compete for it.
pub fn fan(point: &Point, fan: Fan, direction: Direction) -> Result<Part> {
    let part = one_way(point, &fan.spokes(point.world, direction)?);
    Ok(part.competing(!fan.is_centre(point.world.rank)))
}
