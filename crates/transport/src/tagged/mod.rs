//! Messaging over any library that matches messages by source and tag: MPI and PSM2.

mod dynamic;
mod endpoint;
mod library;
mod messages;

pub(crate) use endpoint::TaggedEndpoint;
pub(crate) use library::{Channel, Tagged, Wait};
pub(crate) use messages::Capabilities;
