//! The options of a fan's centre.

use clap::Args;
use itertools::iproduct;

use crate::options::{Counts, List};
use crate::pattern::{Headline, Variant};
use crate::record::Figure;
use crate::schedules::{Fan, HubMode};

/// The options for the few at the centre.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Hub {
    /// How many threads or processes are at the centre (in fan-out they send)
    #[arg(long, value_name = "COUNTS", default_value = "1")]
    receivers: Counts,
    /// Whether they are threads of rank 0, or ranks 0 to N-1
    #[arg(long, value_name = "threads,processes", default_value = "threads")]
    receiver_mode: List<HubMode>,
}

impl Hub {
    /// The variant that `make` gives for each centre, with `threads` in each other rank.
    pub fn variants(
        &self,
        threads: usize,
        make: impl Fn(Fan) -> Variant,
    ) -> impl Iterator<Item = Variant> {
        iproduct!(self.receiver_mode.iter(), self.receivers.iter()).map(move |(mode, centres)| {
            let variant = make(Fan { centres, mode, threads });
            let variant = variant.param("receivers", centres).choice("receiver_mode", mode);
            let is_rate = variant.headline == Headline::Rate;
            let variant = if is_rate { variant.announcing(Figure::FAIRNESS) } else { variant };
            variant.threaded(mode == HubMode::Threads && centres > 1)
        })
    }
}
