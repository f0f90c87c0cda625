//! Windows of messages, each acknowledged before the next. An iteration is one message of each sender.

use super::lengths::Lengths;
use super::neighbours::post_both_ways;
use super::pump::{Pump, Turn, Window};
use crate::Result;
use crate::pattern::{Flow, Kernel, Part, Point, Task};
use crate::schedules::{Direction, Fan, Spoke};
use crate::transport::{Endpoint, Link, Messaging, Peer};
use crate::world::{Partner, Share};

pub struct Sending<L> {
    pub lengths: L,
    /// Start each window before the last one is acknowledged. That suits a receiver that posts
    /// nothing ahead, and would stand idle while its acknowledgement travels.
    pub runs_ahead: bool,
}

impl<L: Lengths> Turn for Sending<L> {
    #[inline]
    fn post(&mut self, port: &mut impl Endpoint, link: Link, window: Window) -> Result<()> {
        port.post_sends(link, window.count, || self.lengths.next())?;
        let due =
            if self.runs_ahead { u8::from(!window.is_first) + u8::from(window.is_last) } else { 1 };
        (0..due).try_for_each(|_| port.expect_acknowledgement(link))
    }
}

/// Of messages of this size.
pub struct Receiving(pub usize);

impl Turn for Receiving {
    #[inline]
    fn post(
        &mut self,
        port: &mut impl Endpoint,
        link: Link,
        Window { count, .. }: Window,
    ) -> Result<()> {
        port.post_receives(link, count, self.0)
    }

    #[inline]
    fn reaped(&mut self, port: &mut impl Endpoint, link: Link, _: usize) -> Result<()> {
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

    #[inline]
    fn post(&self, port: &mut impl Messaging, sends: usize, receives: usize) -> Result<()> {
        post_both_ways(port, 0..1, self.size, sends, receives)
    }
}

impl Kernel for Exchange {
    #[inline]
    fn run(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        let (size, window) = (self.size, self.window);
        let [mut to_send, mut to_receive] = self.flows.map(|flow| flow.count(iterations));
        // Directions with equal work keep pace, and the peer's window is the acknowledgement.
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
                    0 => arrived = Some(port.now()),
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
        Ok(())
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.flows
    }
}

/// A thread that takes its turns on some spokes.
pub struct Stream<T>(Pump, T);

impl<T> Stream<T> {
    pub fn new(point: &Point, spokes: &[Spoke], turn: T) -> Self {
        Self(Pump::new(point.window, flows(spokes)), turn)
    }
}

impl<T: Turn> Kernel for Stream<T> {
    #[inline]
    fn run(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        self.0.run(port, iterations, &mut self.1)
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.0.flows
    }
}

/// The flows of a thread with these links.
pub fn flows(spokes: &[Spoke]) -> Vec<Flow> {
    let flow = |(link, it): (Link, &Spoke)| Flow::acknowledged(link, it.peer.sends, it.share);
    spokes.iter().enumerate().map(flow).collect()
}

fn peers(spokes: &[Spoke]) -> Vec<Peer> {
    spokes.iter().map(|spoke| spoke.peer).collect()
}

fn one_way(point: &Point, threads: &[Vec<Spoke>]) -> Part {
    let sending = || Sending { lengths: point.size, runs_ahead: false };
    fan_part(point, threads, |peers, spokes| match spokes[0].peer.sends {
        true => Task::new(peers, Stream::new(point, spokes, sending())),
        false => Task::new(peers, Stream::new(point, spokes, Receiving(point.size))),
    })
}

/// A rank whose threads all send or all receive, each with the `task` for its peers and spokes.
pub fn fan_part(
    point: &Point,
    threads: &[Vec<Spoke>],
    mut task: impl FnMut(Vec<Peer>, &[Spoke]) -> Task,
) -> Part {
    let tasks = threads.iter().map(|spokes| task(peers(spokes), spokes)).collect();
    if !threads[0][0].peer.sends {
        return Part::messaging(point, "receiver", tasks);
    }
    // A sender deals its messages over its links, each of which should get whole windows.
    let links = threads.iter().map(Vec::len).fold(1, usize::max);
    Part::messaging(point, "sender", tasks).in_runs_of(point.window * links)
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
    let tasks = threads.iter().map(|spokes| Task::new(peers(spokes), Exchange::new(point)));
    Part::messaging(point, "sender and receiver", tasks.collect())
}

/// Streams between a fan's centre and the other ranks, which compete for it.
pub fn fan(point: &Point, fan: Fan, direction: Direction) -> Result<Part> {
    let part = one_way(point, &fan.spokes(point.world, direction)?);
    Ok(part.competing(!fan.is_centre(point.world.rank)))
}
