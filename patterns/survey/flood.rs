//! Acknowledged windows for a set time, so that all flows of a round load the fabric throughout.
//!
//! The sender is one window ahead of the acknowledgements, which may wait in a full queue. The
//! receiver keeps the time. It holds an acknowledgement back to stop the sender, says with an empty
//! message that this is the end, and lets it go when the sender has heard.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use rankbench::pattern::{Kernel, leftovers};
use rankbench::transport::{Endpoint, Link, Tally, clock};
use rankbench::{Result, stats};

use super::pace::{Pace, Timing};

/// The timed part may start after any of so many windows.
const STARTS: usize = 5;

/// A rank's flow out, its flow in, or both.
pub struct Flood {
    pub out: Option<Link>,
    pub inward: Option<Link>,
    pub pace: Pace,
    pub timing: Arc<OnceLock<Timing>>,
    /// The seconds for which it sent.
    pub sent: Arc<OnceLock<f64>>,
}

struct Sender {
    link: Link,
    is_last: bool,
}

struct Receiver {
    link: Link,
    start: u64,
    /// When the warm-up ended and the next windows came, and how many have come since the warm-up.
    starts: Vec<u64>,
    windows: usize,
    is_last: bool,
    end: Option<u64>,
}

fn seconds(from: u64, to: u64) -> f64 {
    clock::seconds(to - from)
}

/// The seconds of a window. A start that was seen late has data behind it that came before it, and
/// would seem to take no time; the later starts have not.
fn window_time(starts: &[u64], windows: usize, end: u64) -> f64 {
    let since = |(&start, windows)| seconds(start, end) / windows as f64;
    let times = starts.iter().zip((1..=windows).rev()).map(since).collect_vec();
    stats::median(&times).map_or(0.0, |usual| usual.max(times[0]))
}

impl Sender {
    fn start(port: &mut impl Endpoint, link: Link, pace: Pace) -> Result<Self> {
        port.post_receives(link, 1, 0)?;
        port.post_sends(link, pace.window, || pace.size)?;
        Ok(Self { link, is_last: false })
    }

    fn is_done(&mut self, port: &mut impl Endpoint, pace: Pace) -> Result<bool> {
        if port.try_reap_sends(self.link)? {
            if !self.is_last {
                port.post_sends(self.link, pace.window, || pace.size)?;
                port.expect_acknowledgement(self.link)?;
            }
            return Ok(self.is_last);
        }
        if !self.is_last && port.try_reap_receives(self.link)? {
            self.is_last = true;
            port.acknowledge(self.link)?;
        }
        Ok(false)
    }
}

impl Receiver {
    fn start(port: &mut impl Endpoint, link: Link, pace: Pace) -> Result<Self> {
        port.post_receives(link, pace.window, pace.size)?;
        let (start, mut starts) = (port.now(), Vec::with_capacity(STARTS));
        starts.extend((pace.warm_up == 0.0).then_some(start));
        Ok(Self { link, start, starts, windows: 0, is_last: false, end: None })
    }

    /// Gives the timing once it is done.
    fn poll(&mut self, port: &mut impl Endpoint, pace: Pace) -> Result<Option<Timing>> {
        if let Some(end) = self.end {
            if !port.try_reap_sends(self.link)? {
                return Ok(None);
            }
            let message = window_time(&self.starts, self.windows, end) / pace.window as f64;
            let timing =
                Timing { message, trip: seconds(end, port.now()), whole: seconds(self.start, end) };
            return port.acknowledge(self.link).map(|()| Some(timing));
        }
        if !port.try_reap_receives(self.link)? {
            return Ok(None);
        }
        let now = port.now();
        let taken = seconds(self.start, now);
        let is_warm = !self.starts.is_empty();
        self.windows += usize::from(is_warm);
        if self.is_last {
            self.end = Some(now);
            port.post_sends(self.link, 1, || 0)?;
            port.expect_acknowledgement(self.link)?;
        } else {
            self.is_last = is_warm && taken >= pace.seconds;
            if taken >= pace.warm_up * pace.seconds && self.starts.len() < STARTS {
                self.starts.push(now);
            }
            port.post_receives(self.link, pace.window, pace.size)?;
            if !self.is_last {
                port.acknowledge(self.link)?;
            }
        }
        Ok(None)
    }
}

impl Kernel for Flood {
    fn run(&mut self, port: &mut impl Endpoint, _: u64) -> Result<()> {
        let (pace, start) = (self.pace, port.now());
        let mut receiver = self.inward.map(|it| Receiver::start(port, it, pace)).transpose()?;
        let mut sender = self.out.map(|it| Sender::start(port, it, pace)).transpose()?;
        while sender.is_some() || receiver.is_some() {
            if let Some(own) = &mut sender
                && own.is_done(port, pace)?
            {
                self.sent.get_or_init(|| seconds(start, port.now()));
                sender = None;
            }
            if let Some(own) = &mut receiver
                && let Some(timing) = own.poll(port, pace)?
            {
                self.timing.get_or_init(|| timing);
                receiver = None;
            }
            port.relax();
        }
        Ok(())
    }

    /// A sender has also received an empty message.
    fn check_leftovers(
        &mut self,
        port: &mut impl Endpoint,
        byte: u8,
        landed: Tally,
    ) -> Result<u64> {
        let landed = Tally { received: landed.received - u64::from(self.out.is_some()), ..landed };
        leftovers::check(port.landing_buffers(), landed, |found| found == byte)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_that_was_seen_late_does_not_count_and_a_stall_after_it_does() {
        let time = |starts: [u64; STARTS], end| (window_time(&starts, 20, end) * 1e9).round();
        assert_eq!(time([40, 100, 200, 300, 400], 2000), 100.0);
        assert_eq!(time([190, 191, 200, 300, 400], 2000), 100.0);
        assert_eq!(time([0, 2100, 2200, 2300, 2400], 4000), 200.0);
    }
}
