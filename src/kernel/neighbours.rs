//! Messages to and from several peers at once. An iteration is one each way with each of them.

use std::ops::Range;

use itertools::Itertools;

use crate::Result;
use crate::pattern::{Kernel, Part, Point, Task};
use crate::transport::{Link, Messaging, Peer};

/// Small messages should find their receives posted. A large one is announced first, and if we
/// accepted the peer's before announcing ours, its data would hold up its own acceptance on a
/// connection that keeps order: the directions would take turns.
#[inline]
pub(super) fn post_both_ways(
    port: &mut impl Messaging,
    links: Range<Link>,
    size: usize,
    sends: usize,
    receives: usize,
) -> Result<()> {
    const LARGE: usize = 8 << 10;
    for is_sending in [size >= LARGE, size < LARGE] {
        links.clone().try_for_each(|link| match is_sending {
            true => port.post_sends(link, sends, || size),
            false => port.post_receives(link, receives, size),
        })?;
    }
    Ok(())
}

struct Neighbours {
    links: usize,
    /// How many of the peers each link stands for.
    each: usize,
    size: usize,
    window: u64,
}

impl Kernel for Neighbours {
    #[inline]
    fn run(&mut self, port: &mut impl Messaging, mut count: u64) -> Result<()> {
        while count > 0 {
            let window = self.window.min(count);
            let messages = window as usize * self.each;
            post_both_ways(port, 0..self.links, self.size, messages, messages)?;
            (0..self.links).try_for_each(|link| port.reap(link))?;
            count -= window;
        }
        Ok(())
    }
}

/// Posts a window to and from each of `peers`, and waits for all. They differ, or are all the same.
pub fn neighbours(point: &Point, peers: &[usize]) -> Part {
    let links = peers.iter().unique().map(|&rank| Peer::with(rank, 0)).collect_vec();
    let each = peers.len() / links.len();
    let kernel =
        Neighbours { links: links.len(), each, size: point.size, window: point.window as u64 };
    let mut part = Part::messaging(point, "member", vec![Task::new(links, kernel)]);
    part.wiring.window *= each;
    part
}
