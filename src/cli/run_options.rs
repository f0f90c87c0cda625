//! The options of a whole launch.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::engine::{Spec, Step};
use crate::{Result, options, refused};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum ThreadLevel {
    Single,
    Multiple,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Run", about = None, long_about = None)]
pub(super) struct RunOptions {
    /// Write the record; - is standard output, which then holds nothing else
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write a row for each point; - is standard output
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a report with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the limits' verdicts for a CI system
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also print each rank's summary
    #[arg(long)]
    pub per_rank: bool,
    /// Also print a histogram of each latency, and take the time for one at any size
    #[arg(long)]
    pub histogram: bool,
    /// MPI's thread level [default: the lowest that the run needs]
    #[arg(long)]
    pub thread_level: Option<ThreadLevel>,
    /// The seed of the Mersenne Twister and of the message contents
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// How long without progress counts as a hang
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = options::duration)]
    pub timeout: Duration,
    /// List the points and the longest that they can take, and measure nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl RunOptions {
    /// Refuses an option that none of the steps has a use for.
    pub fn admit(&self, steps: &[Step]) -> Result<()> {
        if self.histogram && !steps.iter().flat_map(|it| &it.points).any(Spec::can_have_tail) {
            return Err(refused!(
                "--histogram is of a latency that is timed one operation at a time, as in ping-pong \
                 or with --measure latency; leave it out"
            ));
        }
        Ok(())
    }
}
