//! Options that several patterns have. Each multiplies the variants that it is given.

use clap::{Args, ValueEnum};
use itertools::iproduct;

use super::{Context, Variant};
use crate::options::{Counts, List, MAX_POINTS, Threads};
use crate::transport::{Capability, Communicator};
use crate::{Result, refused};

#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Threading {
    /// Threads per active rank
    #[arg(long, value_name = "COUNTS", default_value = "1")]
    threads: Threads,
    /// Whether threads share an MPI communicator [default: shared]
    #[arg(long, value_name = "shared,per-thread")]
    communicator: Option<List<Communicator>>,
}

impl Threading {
    /// The variants that `make` gives for each count of threads, on each kind of communicator.
    pub fn variants<I: IntoIterator<Item = Variant>>(
        &self,
        context: &Context,
        make: impl Fn(usize) -> I,
    ) -> Result<Vec<Variant>> {
        let given = match &self.communicator {
            Some(list) if context.takes("--communicator", Capability::Communicators)? => {
                &list.0[..]
            }
            _ => &[Communicator::Shared],
        };
        let variants =
            iproduct!(given, self.threads.iter()).flat_map(|(&communicator, threads)| {
                make(threads).into_iter().map(move |variant| {
                    let variant = Variant { communicator, ..variant }
                        .param("threads", threads)
                        .threaded(threads > 1);
                    let matters = variant.threaded || self.communicator.is_some();
                    match matters && context.can(Capability::Communicators) {
                        true => variant.choice("communicator", communicator),
                        false => variant,
                    }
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

#[derive(Args, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct Windowing {
    /// Messages or operations in flight on a link [default: 64, or fewer if they are large]
    #[arg(long, value_name = "COUNTS")]
    window: Option<Counts<1, { 1 << 16 }>>,
    /// Whether a window reuses one buffer, or each slot has its own [default: reuse]
    #[arg(long, value_name = "reuse,rotate")]
    buffers: Option<List<Buffers>>,
    /// Verbs: requests per post, up to the window [default: 16]
    #[arg(long, value_name = "COUNTS")]
    post_list: Option<Counts>,
    /// Requests per completion: verbs' signals, or MPI's one-sided flushes [default: 16 on verbs]
    #[arg(long, value_name = "COUNTS")]
    signal_every: Option<Counts>,
}

impl Windowing {
    /// Each variant with each window and batching, for patterns that send messages.
    pub fn apply(&self, context: &Context, variants: Vec<Variant>) -> Result<Vec<Variant>> {
        self.apply_with(context, variants, Capability::PostLists)
    }

    /// `signals` is what a transport needs for `--signal-every` to mean something.
    pub(crate) fn apply_with(
        &self,
        context: &Context,
        variants: Vec<Variant>,
        signals: Capability,
    ) -> Result<Vec<Variant>> {
        let each = |name, counts: &Option<Counts>, capability| match counts {
            Some(_) if context.takes(name, capability)? => Ok(Counts::each(counts)),
            _ => Ok::<_, crate::Error>(vec![None]),
        };
        let post_lists = each("--post-list", &self.post_list, Capability::PostLists)?;
        let signals = each("--signal-every", &self.signal_every, signals)?;
        let buffers =
            self.buffers.as_ref().map_or(vec![None], |list| list.iter().map(Some).collect());
        let all = iproduct!(variants, buffers, Counts::each(&self.window), post_lists, signals);
        let variants = all.map(|(variant, buffers, window, post_list, signal_every)| {
            let rotate = variant.rotate || buffers == Some(Buffers::Rotate);
            let variant = Variant { window, post_list, signal_every, rotate, ..variant };
            variant
                .param("buffers", buffers.as_ref().map(crate::options::name_of))
                .param("window", window)
                .param("post_list", post_list)
                .param("signal_every", signal_every)
        });
        Ok(variants.take(MAX_POINTS + 1).collect())
    }

    /// Refuses these options where there is no window.
    pub fn forbid(&self) -> Result<()> {
        if *self != Self::default() {
            return Err(refused!(
                "latency is measured one at a time; leave out --window, --buffers, --post-list \
                 and --signal-every, or use --measure rate"
            ));
        }
        Ok(())
    }
}
