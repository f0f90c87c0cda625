//! Options that several patterns have. Each multiplies the variants that it is given.

use clap::{Args, ValueEnum};
use itertools::iproduct;

use super::registry::Context;
use super::variant::Variant;
use crate::options::{Counts, List, MAX_POINTS, Threads, name_of};
use crate::{Result, refused};

/// With this, a pattern also takes its transports' options for threads.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Threading {
    /// Threads per active rank
    #[arg(long, value_name = "COUNTS", default_value = "1")]
    threads: Threads,
}

impl Threading {
    /// The variants that `make` gives for each count of threads.
    pub fn variants<I: IntoIterator<Item = Variant>>(
        &self,
        _: &Context,
        make: impl Fn(usize) -> I,
    ) -> Result<Vec<Variant>> {
        let variants = self.threads.iter().flat_map(|threads| {
            make(threads).into_iter().map(move |variant| {
                let variant = Variant { has_threading: true, ..variant };
                variant.param("threads", threads).threaded(threads > 1)
            })
        });
        Ok(variants.take(MAX_POINTS + 1).collect())
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Buffers {
    Reuse,
    Rotate,
}

/// With this, a pattern also takes its transports' options for windows.
#[derive(Args, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct Windowing {
    /// Messages or operations in flight on a link [default: 64, or fewer if they are large]
    #[arg(long, value_name = "COUNTS")]
    window: Option<Counts<1, { 1 << 16 }>>,
    /// Whether a window reuses one buffer, or each slot has its own [default: reuse]
    #[arg(long, value_name = "reuse,rotate")]
    buffers: Option<List<Buffers>>,
}

impl Windowing {
    /// Each variant with each window and kind of buffers.
    pub fn apply(&self, _: &Context, variants: Vec<Variant>) -> Result<Vec<Variant>> {
        let buffers =
            self.buffers.as_ref().map_or(vec![None], |list| list.iter().map(Some).collect());
        let all = iproduct!(variants, buffers, Counts::each(&self.window));
        let variants = all.map(|(variant, buffers, window)| {
            let rotate = buffers == Some(Buffers::Rotate);
            let variant = Variant { window, rotate, has_windowing: true, ..variant };
            variant.param("buffers", buffers.as_ref().map(name_of)).param("window", window)
        });
        Ok(variants.take(MAX_POINTS + 1).collect())
    }

    /// Refuses these options where there is no window.
    pub fn forbid(&self) -> Result<()> {
        if *self != Self::default() {
            return Err(refused!(
                "latency is measured one at a time; leave out --window and --buffers, or use \
                 --measure rate"
            ));
        }
        Ok(())
    }
}
