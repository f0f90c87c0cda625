//! The short loops of a survey. Each runs once, and leaves what it found where its rank can take it.

use std::sync::{Arc, Mutex, OnceLock};

use rankbench::kernel::PingPong;
use rankbench::pattern::Kernel;
use rankbench::transport::Endpoint;
use rankbench::{Result, stats};

use super::pace::Timing;

/// Round trips in short batches, of which the median counts.
pub struct Trips {
    pub trips: PingPong<usize, usize>,
    pub timing: Arc<OnceLock<Timing>>,
}

impl Kernel for Trips {
    fn run(&mut self, port: &mut impl Endpoint, _: u64) -> Result<()> {
        const IN_BATCH: u64 = 8;
        self.trips.run(port, 3 * IN_BATCH)?;
        let mut times = [0.0; 9];
        for time in &mut times {
            let start = port.now();
            self.trips.run(port, IN_BATCH)?;
            *time = (port.now() - start) as f64 / 1e9 / IN_BATCH as f64;
        }
        if let Some(trip) = stats::median(&times).filter(|_| self.trips.leads) {
            self.timing.get_or_init(|| Timing { message: trip / 2.0, trip, whole: 0.0 });
        }
        Ok(())
    }
}

/// One message each way on every link.
pub struct Greeting {
    pub size: usize,
    /// The links on which none has come.
    pub silent: Arc<Mutex<Vec<usize>>>,
}

impl Kernel for Greeting {
    fn run(&mut self, port: &mut impl Endpoint, _: u64) -> Result<()> {
        let mut silent = self.silent.lock().expect("a panic ends the job");
        let links = silent.clone();
        for &link in &links {
            port.post_receives(link, 1, self.size)?;
            port.post_sends(link, 1, || self.size)?;
        }
        let mut turn = 0;
        while !silent.is_empty() {
            turn = (turn + 1) % silent.len();
            match port.try_reap_receives(silent[turn])? {
                true => _ = silent.swap_remove(turn),
                false => port.relax(),
            }
        }
        links.into_iter().try_for_each(|link| port.reap(link))
    }
}
