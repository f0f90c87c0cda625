//! A thread that works on its partner's memory while the partner works on its own.

use rankbench::Result;
use rankbench::pattern::{Flow, Kernel};
use rankbench::record::Params;
use rankbench::transport::{Endpoint, Tally};

use super::initiator::{Initiator, handshake};
use super::target::Target;

pub struct Both {
    initiator: Initiator,
    target: Target,
    /// The window, if each is checked or flushed before the next.
    lockstep: Option<u64>,
    /// Outgoing, then incoming.
    flows: [Flow; 2],
}

impl Both {
    pub fn new(mut initiator: Initiator, mut target: Target, lockstep: Option<u64>) -> Self {
        Self { flows: [initiator.flows()[0], target.flows()[0]], initiator, target, lockstep }
    }

    /// Both ends say that their windows have landed, and then that they have seen to the other's.
    fn take_turns(&mut self, port: &mut impl Endpoint, iterations: u64, window: u64) -> Result<()> {
        let mut left = self.flows.map(|flow| flow.count(iterations));
        while left != [0, 0] {
            let [own, theirs] = left.map(|left| left.min(window));
            left = [left[0] - own, left[1] - theirs];
            self.initiator.operate(port, own)?;
            self.target.replay.expect_window(port, 0, theirs as usize)?;
            port.acknowledge(0)?;
            port.reap(0)?;
            if theirs > 0 {
                self.target.replay.settle_window(port, 0, theirs as usize)?;
            }
            handshake(port)?;
            if own > 0 && left[0] == 0 {
                self.flows[0].end = Some(port.now());
            }
        }
        Ok(())
    }
}

impl Kernel for Both {
    fn open(&mut self, port: &mut impl Endpoint, resolved: &mut Params) -> Result<()> {
        self.initiator.open(port, resolved)?;
        self.target.open(port, resolved)
    }

    fn prepare(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        [self.initiator.flows()[0], self.target.flows()[0]] = self.flows;
        self.initiator.prepare(port, iterations)?;
        self.target.prepare(port, iterations)
    }

    fn run(&mut self, port: &mut impl Endpoint, iterations: u64) -> Result<()> {
        if let Some(window) = self.lockstep {
            return self.take_turns(port, iterations, window);
        }
        self.initiator.run(port, iterations)?;
        self.flows[0].end = Some(port.now());
        self.target.run(port, iterations)
    }

    fn flows(&mut self) -> &mut [Flow] {
        &mut self.flows
    }

    fn fill(&mut self, port: &mut impl Endpoint, byte: u8) -> Result<()> {
        self.initiator.fill(port, byte)?;
        self.target.fill(port, byte)
    }

    fn mark(&mut self, port: &mut impl Endpoint, byte: u8) -> Result<()> {
        self.initiator.mark(port, byte)?;
        self.target.mark(port, byte)
    }

    fn check_leftovers(
        &mut self,
        port: &mut impl Endpoint,
        byte: u8,
        landed: Tally,
    ) -> Result<u64> {
        Ok(self.initiator.check_leftovers(port, byte, landed)?
            + self.target.check_leftovers(port, byte, landed)?)
    }
}
