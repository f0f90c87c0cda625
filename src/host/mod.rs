//! What a rank can find out about the machine that it runs on.

pub mod counters;
pub(crate) mod cpus;
pub mod doctor;
pub(crate) mod exit;
pub(crate) mod launcher;
pub(crate) mod machine;
pub(crate) mod names;
pub(crate) mod placement;
pub mod ports;
mod sysfs;

pub use machine::last_level_cache;
