//! The devices that memory is registered with.

use std::sync::Arc;

use super::mapping::Mapping;
use super::{Backing, MappingKind};
use crate::Result;

/// Who may touch registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Local,
    Remote,
}

/// What a peer needs to reach registered memory. Only the transport that made it can read it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RemoteKey(pub(crate) Box<[u8]>);

/// Memory that a device may use until this is dropped.
pub(crate) struct Registration {
    /// What the device calls it in local requests.
    pub local: u64,
    pub remote: RemoteKey,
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
}

impl Allocation {
    pub fn new(len: usize, backing: &Backing, access: Access, domains: &Domains) -> Result<Self> {
        let mut allocation = Self { registrations: vec![], mapping: Mapping::new(len, backing)? };
        allocation.register(access, domains)?;
        Ok(allocation)
    }

    pub fn register(&mut self, access: Access, domains: &Domains) -> Result<()> {
        self.registrations.clear();
        let Mapping { start, len, kind, .. } = self.mapping;
        let register = |domain: &Arc<dyn Domain>| {
            // SAFETY: the registration is stored beside the mapping, and dropped before it.
            unsafe { domain.clone().register(start, len, access, kind) }
        };
        self.registrations = domains.0.iter().map(register).collect::<Result<_>>()?;
        Ok(())
    }
}
