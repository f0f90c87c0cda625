//! A window in flight on each of a thread's links.

use crate::Result;
use crate::pattern::Flow;
use crate::transport::{Endpoint, Link};

/// One window of a link's batch.
#[derive(Clone, Copy)]
pub struct Window {
    pub count: usize,
    pub is_first: bool,
    pub is_last: bool,
}

/// What a thread does with one window on one link.
pub trait Turn: Send + 'static {
    fn post(&mut self, port: &mut impl Endpoint, link: Link, window: Window) -> Result<()>;

    fn reaped(&mut self, _port: &mut impl Endpoint, _link: Link, _count: usize) -> Result<()> {
        Ok(())
    }
}

/// Keeps a window going on each link, each at its own pace.
pub struct Pump {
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
    pub fn run(
        &mut self,
        port: &mut impl Endpoint,
        iterations: u64,
        turn: &mut impl Turn,
    ) -> Result<()> {
        let (next, mut busy) = (|left: u64| left.min(self.window) as usize, 0);
        let window =
            |left, is_first| Window { count: next(left), is_first, is_last: left <= self.window };
        for (flow, left) in self.flows.iter_mut().zip(&mut self.left) {
            (*left, flow.end) = (flow.count(iterations), None);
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
                    self.flows[link].end = (busy > 0).then(|| port.now());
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
