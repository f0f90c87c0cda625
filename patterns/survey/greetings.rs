//! Finds the job's dead links, before anything is timed.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use rankbench::Result;
use rankbench::diagnosis::{Flow, Greeter, Reach, Site};
use rankbench::host::ports;

use super::leader::Survey;
use super::member::{self, End, Order};

/// Several jumbo frames, and more than a virtual switch passes on in one piece.
const LARGE_GREETING: usize = 48 << 10;
/// Open MPI deals a message over a host's interfaces in such parts, and only one may be at fault.
const STRIPE: usize = 128 << 10;
/// Each outlasts another of TCP's tries to connect.
const GREETING_SECONDS: [f64; 2] = [1.5, 3.5];

/// What a step's first point has found of dead links, so that the others need not find it again.
#[derive(Default)]
pub struct Memory(RefCell<Option<(Vec<Flow>, Reach)>>);

impl Survey<'_, '_> {
    /// Finds which of rank 0's `pairs` of ports cannot talk. The lower port of each comes first.
    pub fn reach(
        &mut self,
        memory: &Memory,
        pairs: impl FnOnce(&mut Site) -> Vec<Flow>,
    ) -> Result<()> {
        self.lead(|this| {
            let mut pairs = pairs(&mut this.site);
            if let Some((tried, reach)) = &*memory.0.borrow() {
                reach.apply(&mut this.site);
                if *tried == pairs || !reach.is_whole() {
                    return Ok(());
                }
            }
            let (site, control) = (this.site.clone(), this.brief.control);
            let links: HashSet<_> =
                control.links().into_iter().filter(|_| this.brief.shares_control).collect();
            let is_delicate = |[a, b]: Flow| {
                [[a, b], [b, a]].iter().any(|it| links.contains(&it.map(|it| site.ports[it].rank)))
            };
            let reach = Reach::new(this, &site, &pairs, is_delicate)?;
            reach.apply(&mut this.site);
            this.dead = reach.findings.clone();
            memory.0.replace(Some((std::mem::take(&mut pairs), reach)));
            if this.dead.is_empty() { Ok(()) } else { this.save(&[]) }
        })
    }
}

impl Greeter for Survey<'_, '_> {
    fn greet(&mut self, pairs: &[Flow], is_large: bool, is_second: bool) -> Result<Vec<Flow>> {
        self.engine.progress("finding dead links");
        let size = match if self.brief.shares_control { ports::interfaces().min(8) } else { 1 } {
            _ if !is_large => 8,
            ..=1 => LARGE_GREETING,
            rails => rails * STRIPE,
        };
        let timeout = Duration::from_secs_f64(GREETING_SECONDS[usize::from(is_second)])
            .min(self.brief.timeout / 2);
        // A rank has one adapter at a time.
        let rail =
            |pair: &Flow| self.site.ports[pair[0]].adapter.map(|_| self.site.ports[pair[0]].rail);
        let rails: HashMap<_, Vec<_>> = pairs.iter().copied().into_group_map_by(rail);
        let mut failed = vec![];
        for (_, pairs) in rails.into_iter().sorted() {
            let ends = pairs.iter().map(|&pair| self.ends(pair)).collect_vec();
            self.order(Order::Greet { pairs: ends.clone(), size, timeout });
            let silent = member::greet(self.engine, &ends, size, timeout)?;
            let has_failed =
                |[a, b]: &[End; 2]| silent[a.0].contains(&b.0) || silent[b.0].contains(&a.0);
            failed.extend(
                pairs.into_iter().zip(&ends).filter(|(_, ends)| has_failed(ends)).map(|it| it.0),
            );
        }
        Ok(failed)
    }
}
