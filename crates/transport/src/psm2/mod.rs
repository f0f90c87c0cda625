//! PSM2, Omni-Path's native interface.

mod connect;
mod ffi;
mod library;

pub(crate) use connect::{KIND, Psm2Endpoint};
