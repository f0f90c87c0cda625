//! What a transport can do, as small traits, and the transports themselves. It knows no pattern.
//!
//! A [`Transport`] turns a [`Wiring`] into one [`Endpoint`] for each thread. Endpoints own their
//! buffers, so kernels speak of links and lengths. Ranks agree through a [`Control`].

#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

pub mod abort;
pub mod affinity;
mod arena;
mod backoff;
mod call;
mod capability;
pub mod clock;
pub mod content;
mod control;
pub mod inventory;
mod kind;
mod landing;
mod layout;
mod ledger;
mod list;
pub mod memory;
pub mod mpi;
mod psm2;
mod pulse;
#[cfg(feature = "simulation")]
pub mod simulation;
mod tagged;
mod tally;
mod tcp;
#[cfg(feature = "verbs")]
mod verbs;
mod wiring;

pub use call::Call;
pub use capability::{
    Arrival, Capability, Collectives, Endpoint, Gather, Messaging, Operation, RemoteMemory, Request,
};
pub use control::{Control, ControlPlane, Reduction};
pub use kind::{Adapter, AnyEndpoint, Applies, Connected, Kind, Transport, TransportOption};
pub use landing::Landing;
pub use ledger::{Ledger, Span};
pub use list::{EndpointUser, TRANSPORTS, with_endpoint};
pub use pulse::Pulse;
pub use rankbench_common::{Error, Result};
use rankbench_common::{LinkError, failed, options, refused, seed, units};
pub use tally::Tally;
pub use wiring::{Dynamic, Exposure, Gathering, Link, Matching, Peer, Strategy, Wiring};
