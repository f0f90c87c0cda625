//! The kinds of load that are made of messages. They never let a link run dry.

use itertools::Itertools;
use rankbench::pattern::{About, Context, Headline, Kernel, Part, Pattern, Point, Task, Variant};
use rankbench::transport::{Capability, Endpoint, Link, Peer};
use rankbench::{Result, clap};

#[derive(clap::Args)]
pub struct Incast {}

#[derive(clap::Args)]
pub struct AllToAll {}

impl Pattern for Incast {
    const ABOUT: About = About {
        name: "incast",
        summary: "Load by messages",
        timed: "all that was delivered, divided by the longest time from the common start",
        example: "",
        sizes: "4K",
        needs: Capability::Messaging,
    };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        Ok(variant(|rank, ranks| match rank {
            0 => (1..ranks).map(|sender| Peer::from(sender, 0)).collect(),
            _ => vec![Peer::to(0, 0)],
        }))
    }
}

impl Pattern for AllToAll {
    const ABOUT: About = About { name: "alltoall", ..Incast::ABOUT };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        // Each starts with another, or all would begin with an incast.
        Ok(variant(|rank, ranks| (1..ranks).map(|it| Peer::with((rank + it) % ranks, 0)).collect()))
    }
}

fn variant(peers: fn(usize, usize) -> Vec<Peer>) -> Vec<Variant> {
    vec![Variant::new(Headline::Rate, move |point: &Point| {
        let peers = peers(point.world.rank, point.world.size());
        let lanes = peers.iter().map(|&peer| Lane::new(peer)).collect_vec();
        let press = Press { lanes, size: point.size, window: point.window as u64, total: 0 };
        Ok(Part::messaging(point, "member", vec![Task::new(peers, press)]))
    })]
}

/// Keeps two windows on their way on each link. An iteration is one message on each.
struct Press {
    lanes: Vec<Lane>,
    size: usize,
    window: u64,
    /// The iterations since the links were last empty.
    total: u64,
}

/// What has been posted on a link since it was last empty.
struct Lane {
    peer: Peer,
    sends: u64,
    receives: u64,
    is_sending: bool,
    is_receiving: bool,
    /// Whether the last window's acknowledgement is yet to be expected.
    is_ahead: bool,
}

impl Lane {
    fn new(peer: Peer) -> Self {
        let (sends, receives, is_sending, is_receiving, is_ahead) = Default::default();
        Self { peer, sends, receives, is_sending, is_receiving, is_ahead }
    }
}

impl Press {
    /// Says whether the link has had its `total`. With `drains`, nothing is left on its way.
    fn poll(&mut self, port: &mut impl Endpoint, link: Link, drains: bool) -> Result<bool> {
        let Self { size, window, total, .. } = *self;
        let lane = &mut self.lanes[link];
        let Peer { sends, receives, .. } = lane.peer;
        // Where both ends send, the peer's messages take the place of acknowledgements.
        let is_acknowledged = sends != receives;
        if lane.is_receiving && port.try_reap_receives(link)? {
            lane.is_receiving = false;
            if is_acknowledged {
                port.acknowledge(link)?;
            }
        }
        lane.is_sending = lane.is_sending && !port.try_reap_sends(link)?;
        let most = if drains { total } else { total + window };
        let is_clear = is_acknowledged || lane.sends <= lane.receives;
        if sends && !lane.is_sending {
            let count = if is_clear { window.min(most - lane.sends) } else { 0 };
            if count > 0 {
                port.post_sends(link, count as usize, || size)?;
            }
            let is_due = lane.is_ahead && (count > 0 || drains);
            if is_due {
                port.expect_acknowledgement(link)?;
            }
            lane.is_ahead = (is_acknowledged && count > 0) || (lane.is_ahead && !is_due);
            (lane.sends, lane.is_sending) = (lane.sends + count, count > 0 || is_due);
        }
        if receives && !lane.is_receiving && lane.receives < total {
            let count = window.min(total - lane.receives);
            port.post_receives(link, count as usize, size)?;
            (lane.receives, lane.is_receiving) = (lane.receives + count, true);
        }
        let has_sent = !sends || (lane.sends >= total && !(drains && lane.is_sending));
        Ok(has_sent && !lane.is_receiving)
    }

    fn press(&mut self, port: &mut impl Endpoint, count: u64, drains: bool) -> Result<()> {
        self.total += count;
        loop {
            let mut links = 0..self.lanes.len();
            if links
                .try_fold(true, |all, link| self.poll(port, link, drains).map(|it| it && all))?
            {
                return Ok(());
            }
            port.relax();
        }
    }
}

impl Kernel for Press {
    fn run(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        self.press(port, count, true)?;
        self.total = 0;
        self.lanes.iter_mut().for_each(|lane| *lane = Lane::new(lane.peer));
        Ok(())
    }

    fn run_on(&mut self, port: &mut impl Endpoint, count: u64) -> Result<()> {
        self.press(port, count, false)
    }
}
