//! Acknowledged windows for a set time, so that all flows of a round load the fabric throughout.
//!
//! The sender is one window ahead of the acknowledgements, which may wait in a full queue. The
//! receiver keeps the time. It holds an acknowledgement back to stop the sender, says with an empty
//! message that this is the end, and lets it go when the sender has heard.

use std::sync::{Arc, OnceLock};

use rankbench::Result;
use rankbench::pattern::Kernel;
use rankbench::transport::{Endpoint, Link};

use super::pace::{Pace, Timing};

/// A rank's flow out, its flow in, or both.
pub struct Flood {
    pub out: Option<Link>,
    pub inward: Option<Link>,
    pub pace: Pace,
    pub timing: Arc<OnceLock<Timing>>,
}

struct Sender {
    link: Link,
    is_last: bool,
}

struct Receiver {
    link: Link,
    start: u64,
    /// When the warm-up ended, how many windows have come since, and when the last did.
    warm: Option<u64>,
    windows: usize,
    /// With those of the warm-up.
    all_windows: usize,
    is_last: bool,
    end: Option<u64>,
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
        let (warm, windows, all_windows, is_last, end) = Default::default();
        Ok(Self { link, start: port.now(), warm, windows, all_windows, is_last, end })
    }

    /// Gives the timing once it is done.
    fn poll(&mut self, port: &mut impl Endpoint, pace: Pace) -> Result<Option<Timing>> {
        let seconds = |from: u64, to: u64| (to - from) as f64 / 1e9;
        if let Some((warm, end)) = self.warm.zip(self.end) {
            if !port.try_reap_sends(self.link)? {
                return Ok(None);
            }
            let message = seconds(warm, end) / (self.windows * pace.window) as f64;
            let timing =
                Timing { message, trip: seconds(end, port.now()), whole: seconds(self.start, end) };
            return port.acknowledge(self.link).map(|()| Some(timing));
        }
        if !port.try_reap_receives(self.link)? {
            return Ok(None);
        }
        let now = port.now();
        let taken = seconds(self.start, now);
        self.all_windows += 1;
        // If the warm-up's end was seen late, this window came before it, and would seem to take no time.
        let is_backlog = |warm: &mut u64| {
            let is_early = self.windows == 0 && !self.is_last && taken < pace.seconds / 2.0;
            is_early && seconds(*warm, now) < 0.5 * taken / self.all_windows as f64
        };
        self.warm.take_if(is_backlog);
        self.windows += usize::from(self.warm.is_some());
        if self.is_last {
            self.end = Some(now);
            port.post_sends(self.link, 1, || 0)?;
            port.expect_acknowledgement(self.link)?;
        } else {
            self.is_last = self.warm.is_some() && taken >= pace.seconds;
            self.warm = self.warm.or((taken >= pace.seconds / 8.0).then_some(now));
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
        let pace = self.pace;
        let mut receiver = self.inward.map(|it| Receiver::start(port, it, pace)).transpose()?;
        let mut sender = self.out.map(|it| Sender::start(port, it, pace)).transpose()?;
        while sender.is_some() || receiver.is_some() {
            if let Some(own) = &mut sender
                && own.is_done(port, pace)?
            {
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
}
