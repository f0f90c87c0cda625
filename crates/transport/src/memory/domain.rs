//! The devices that memory is registered with.

use std::sync::Arc;

use super::mapping::Mapping;
use super::{Backing, MappingKind, PAGE};
use crate::{Result, refused};

/// Who may touch registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Local,
    Remote,
}

/// What a peer needs to reach registered memory. Only the transport that made it can read it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RemoteKey(pub(crate) Box<[u8]>);

/// How a device comes by the pages of registered memory.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "verbs"), allow(dead_code))]
pub(crate) enum Paging {
    Pinned,
    /// On demand, after they have been faulted in once.
    Prefetched,
    OnDemand,
}

/// Memory that a device may use until this is dropped.
pub(crate) struct Registration {
    /// What the device calls it in local requests.
    pub local: u64,
    pub remote: RemoteKey,
    #[cfg_attr(not(feature = "verbs"), allow(dead_code))]
    pub paging: Paging,
    pub _guard: Box<dyn Send + Sync>,
}

/// A device's protection domain.
pub(crate) trait Domain: Send + Sync {
    /// # Safety
    /// The range must stay mapped until the registration is dropped.
    unsafe fn register(
        self: Arc<Self>,
        start: *mut u8,
        len: usize,
        access: Access,
        kind: MappingKind,
    ) -> Result<Registration>;
}

/// Every device in use, in the order of a descriptor's keys.
#[derive(Clone, Default)]
pub struct Domains(pub(crate) Vec<Arc<dyn Domain>>);

impl Domains {
    /// For transports that need no registration.
    pub fn none() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A mapping with its registrations.
pub(super) struct Allocation {
    // Declared first: the devices must let go before the pages are unmapped.
    pub registrations: Vec<Registration>,
    pub mapping: Mapping,
    /// What is registered of it: a huge page may be far more than was asked for.
    pub len: usize,
}

impl Allocation {
    pub fn new(len: usize, backing: &Backing, access: Access, domains: &Domains) -> Result<Self> {
        // Such memory lends slices, and anyone could map the file again.
        if access == Access::Local && matches!(backing, Backing::File { .. }) {
            return Err(refused!("a buffer cannot be a file's; use `Exposed`"));
        }
        let mapping = Mapping::new(len, backing)?;
        if !domains.is_empty() {
            mapping.keep_from_children();
        }
        let len = len.max(1).next_multiple_of(PAGE);
        let mut allocation = Self { registrations: vec![], mapping, len };
        allocation.register(access, domains)?;
        Ok(allocation)
    }

    pub fn register(&mut self, access: Access, domains: &Domains) -> Result<()> {
        self.registrations.clear();
        let (Mapping { start, kind, .. }, len) = (&self.mapping, self.len);
        let register = |domain: &Arc<dyn Domain>| {
            // SAFETY: the registration is stored beside the mapping, and dropped before it.
            unsafe { domain.clone().register(*start, len, access, *kind) }
        };
        self.registrations = domains.0.iter().map(register).collect::<Result<_>>()?;
        Ok(())
    }
}
