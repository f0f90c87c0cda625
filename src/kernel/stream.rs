//! Windows of messages, each acknowledged before the next. A step is one message of each sender.

use super::worker::Job;
use super::{Flow, Lengths, task};
use crate::Result;
use crate::host::clock;
use crate::pattern::{Part, Point};
use crate::schedule::{Direction, Fan, Partner, Share, Spoke};
use crate::transport::{Endpoint, Link, Messaging, Peer};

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
    pub flows: Vec<Flow>,
    /// What each link has yet to reap.
    left: Vec<u64>,
}

impl Pump {
    pub fn new(window: usize, flows: Vec<Flow>) -> Self {
        Self { window: window as u64, left: vec![0; flows.len()], flows }
    }

    #[inline]
    pub fn run<P: Messaging>(
        &mut self,
        port: &mut P,
        steps: u64,
        turn: &mut impl Turn<P>,
    ) -> Result<()> {
        let (next, mut busy) = (|left: u64| left.min(self.window) as usize, 0);
        let window =
            |left, is_first| Window { count: next(left), is_first, is_last: left <= self.window };
        for (flow, left) in self.flows.iter_mut().zip(&mut self.left) {
            (*left, flow.end) = (flow.count(steps), None);
            if *left > 0 {
                turn.post(port, flow.link, window(*left, true))?;
                busy += 1;
            }
        }
        while busy > 0 {
            let mut moved = false;
            for (link, left) in self.left.iter_mut().enumerate().filter(|(_, left)| **left > 0) {
                if busy == 1 {
                    port.reap(link)?;
                } else if !port.try_reap(link)? {
                    continue;
                }
                turn.reaped(port, link, next(*left))?;
                *left -= next(*left) as u64;
                if *left > 0 {
                    turn.post(port, link, window(*left, false))?;
                } else {
                    busy -= 1;
                    self.flows[link].end = (busy > 0).then(clock::now);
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

/// Both ways at once on link 0. Each end times what arrives there.
struct Exchange {
    size: usize,
    window: u64,
    /// Outgoing, then incoming.
    flows: [Flow; 2],
}

impl Exchange {
    fn new(point: &Point) -> Self {
        let flow = |is_outgoing| {
            let mut flow = Flow::acknowledged(0, is_outgoing, Share::ALL);
            flow.keeps_time = !is_outgoing;
            flow
        };
        Self { size: point.size, window: point.window as u64, flows: [true, false].map(flow) }
    }

    /// Small messages should find their receives posted. A large one is announced first, and if
    /// we accepted the peer's before announcing ours, its data would hold up its own acceptance on
    /// a connection that keeps order: the directions would take turns.
    #[inline]
    fn post(&self, port: &mut impl Messaging, sends: usize, receives: usize) -> Result<()> {
        const LARGE: usize = 8 << 10;
        if self.size >= LARGE {
            port.post_sends(0, sends, || self.size)?;
            return port.post_receives(0, receives, self.size);
        }
        port.post_receives(0, receives, self.size)?;
        port.post_sends(0, sends, || self.size)
    }
}

impl<E: Endpoint> Job<E> for Exchange {
    #[inline]
    fn run(&mut self, port: &mut E, steps: u64) -> Result<Option<u64>> {
        let (size, window) = (self.size, self.window);
        let [mut to_send, mut to_receive] = self.flows.map(|flow| flow.count(steps));
        // Directions with equal work keep step, and the peer's window is the acknowledgement.
        while to_send == to_receive && to_send > window {
            self.post(port, window as usize, window as usize)?;
            port.reap(0)?;
            (to_send, to_receive) = (to_send - window, to_receive - window);
        }
        // For the rest, neither waits for the other, so that each ends when its own messages do.
        let take = |left: &mut u64| {
            let count = window.min(*left);
            *left -= count;
            count as usize
        };
        self.post(port, take(&mut to_send), take(&mut to_receive))?;
        let (mut is_sending, mut arrived) = (true, None);
        while is_sending || arrived.is_none() {
            if arrived.is_none() && port.try_reap_receives(0)? {
                match take(&mut to_receive) {
                    0 => arrived = Some(clock::now()),
                    count => port.post_receives(0, count, size)?,
                }
            }
            if is_sending && port.try_reap_sends(0)? {
                match take(&mut to_send) {
                    0 => is_sending = false,
                    count => port.post_sends(0, count, || size)?,
                }
            }
            port.relax();
        }
        self.flows[1].end = arrived;
        Ok(None)
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.flows
    }
}

/// A thread that takes its turns on some spokes.
pub(super) struct Stream<T>(Pump, T);

impl<T> Stream<T> {
    pub fn new(point: &Point, spokes: &[Spoke], turn: T) -> Self {
        Self(Pump::new(point.window, flows(spokes)), turn)
    }
}

impl<E: Endpoint, T: Turn<E>> Job<E> for Stream<T> {
    #[inline]
    fn run(&mut self, port: &mut E, steps: u64) -> Result<Option<u64>> {
        self.0.run(port, steps, &mut self.1).map(|()| None)
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.0.flows
    }
}

pub(super) fn flows(spokes: &[Spoke]) -> Vec<Flow> {
    let flow = |(link, it): (Link, &Spoke)| Flow::acknowledged(link, it.peer.sends, it.share);
    spokes.iter().enumerate().map(flow).collect()
}

pub(super) fn peers(spokes: &[Spoke]) -> Vec<Peer> {
    spokes.iter().map(|spoke| spoke.peer).collect()
}

fn one_way(point: &Point, threads: &[Vec<Spoke>]) -> Part {
    let sends = threads[0][0].peer.sends;
    let sending = || Sending { lengths: point.size, runs_ahead: false };
    let tasks = threads.iter().map(|spokes| match sends {
        true => task!(peers(spokes), Stream::new(point, spokes, sending())),
        false => task!(peers(spokes), Stream::new(point, spokes, Receiving(point.size))),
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
    let tasks = threads.iter().map(|spokes| task!(peers(spokes), Exchange::new(point)));
    Part::messaging(point, "sender and receiver", tasks.collect())
}

/// Streams between a fan's centre and the other ranks, which compete for it.
pub fn fan(point: &Point, fan: Fan, direction: Direction) -> Result<Part> {
    let part = one_way(point, &fan.spokes(point.world, direction)?);
    Ok(part.competing(!fan.is_centre(point.world.rank)))
}
