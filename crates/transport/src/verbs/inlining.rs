//! Makes queue pairs with as much inline data as the device grants.

use std::sync::Arc;

use ibverbs_sys::{ibv_cq, ibv_qp};

use super::extended::ThreadDomain;
use super::ffi::{Capacity, Device, Owned};
use crate::{Result, Wiring, refused};

/// Devices do not say how much they can inline. Asked for too much, some fail and some grant less.
const STEPS: [usize; 7] = [236, 220, 128, 96, 64, 32, 0];

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Inlining {
    /// What every queue pair so far has been granted.
    pub bytes: usize,
    is_given: bool,
}

impl Inlining {
    pub fn new(wiring: &Wiring) -> Self {
        let given = if wiring.gathering.is_some() { Some(0) } else { wiring.setting("inline") };
        Self { bytes: given.unwrap_or(STEPS[0]), is_given: given.is_some() }
    }

    pub fn queue_pair(
        &mut self,
        device: &Arc<Device>,
        thread_domain: Option<&ThreadDomain>,
        completions: &Owned<ibv_cq>,
        capacity: Capacity,
    ) -> Result<Owned<ibv_qp>> {
        let domain = thread_domain.map(|it| &it.parent);
        loop {
            let less = STEPS.into_iter().find(|&step| step < self.bytes);
            match (device.queue_pair(domain, completions, capacity, self.bytes), less) {
                (Ok((_, granted)), _) if self.is_given && granted < self.bytes => {
                    return Err(refused!(
                        "{} grants {granted} bytes inline, not {}; give a smaller --inline, or \
                         leave it out",
                        device.name,
                        self.bytes
                    ));
                }
                (Ok((pair, granted)), _) => {
                    self.bytes = self.bytes.min(granted);
                    return Ok(pair);
                }
                (Err(_), Some(less)) if !self.is_given => self.bytes = less,
                (Err(error), Some(_)) => {
                    return Err(refused!("{error}; try a smaller --inline or --window"));
                }
                (Err(error), None) => return Err(refused!("{error}; try a smaller --window")),
            }
        }
    }
}
